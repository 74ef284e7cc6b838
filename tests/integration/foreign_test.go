package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness"
)

const foreignWorkload = `selector: {matchLabels: {app: other}},
  template: {metadata: {labels: {app: other}}, spec: {nodeSelector: {on-node: none}, containers: [{name: c, image: other}]}}`

func TestAForeignObjectWithAChildsNameIsReportedAndLeftAlone(t *testing.T) {
	t.Parallel()
	member := func(backend string) string { return base.MemberName(backend, v1alpha1.DefaultGroupName) }
	for kind, foreign := range map[string]struct {
		name func(backend string) string
		body string
	}{
		"ConfigMap":      {base.PolicyName, `apiVersion: v1, data: {theirs: data}`},
		"Service":        {base.LeaderName, `apiVersion: v1, spec: {ports: [{port: 80}]}`},
		"ServiceAccount": {base.LeaderName, `apiVersion: v1`},
		"Role":           {base.LeaderName, `apiVersion: rbac.authorization.k8s.io/v1`},
		"Deployment":     {base.LeaderName, `apiVersion: apps/v1, spec: {replicas: 0, paused: true, ` + foreignWorkload + `}`},
		"DaemonSet":      {member, `apiVersion: apps/v1, spec: {` + foreignWorkload + `}`},
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			backend := harness.Name("foreign")
			name := foreign.name(backend)
			objects, err := harness.Decode(fmt.Appendf(nil, "{kind: %s, metadata: {namespace: %s, name: %s}, %s}", kind, harness.StoreNamespace, name, foreign.body))
			harness.Must(t, err)
			before, err := env.Create(t.Context(), objects[0], metav1.CreateOptions{})
			harness.Must(t, err)
			resource, _ := meta.UnsafeGuessKindToResource(before.GroupVersionKind())

			env.Backends(t).Create(harness.NewBackend(backend))
			awaitForeignReport(t, backend, kind, name)
			env.Backends(t).Delete(backend)
			env.Backends(t).AwaitGone(backend)

			after, err := childClient(resource).Get(t.Context(), name, metav1.GetOptions{})
			harness.Must(t, err)
			for _, field := range []string{"spec", "data", "rules"} {
				if diff := cmp.Diff(before.Object[field], after.Object[field]); diff != "" {
					t.Errorf("its %s changed (-before +after):\n%s", field, diff)
				}
			}
			if after.GetUID() != before.GetUID() || after.GetDeletionTimestamp() != nil || len(after.GetOwnerReferences())+len(after.GetLabels()) > 0 {
				t.Errorf("it was replaced, deleted or adopted: %v", after.Object["metadata"])
			}

			env.Backends(t).Create(harness.NewBackend(backend))
			awaitForeignReport(t, backend, kind, name)
			harness.Must(t, childClient(resource).Delete(t.Context(), name, metav1.DeleteOptions{}))
			env.Backends(t).AwaitReady(backend)
		})
	}
}

func awaitForeignReport(t *testing.T, backend, kind, name string) {
	t.Helper()
	env.Backends(t).Await(backend, "the phase message to name the foreign "+kind, func(b *v1alpha1.KVCacheBackend) error {
		if message := b.Status.PhaseMessage; b.Status.Phase == v1alpha1.PhaseReady || !strings.Contains(message, kind) || !strings.Contains(message, name) {
			return fmt.Errorf("it is %s: %s", b.Status.Phase, message)
		}
		return nil
	})
}
