package integration

import (
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness"
	"github.com/kvcache-operator/kvcache-operator/webhook/rules"
)

// defaultsSparse leaves out each optional block, and then gives each one empty.
func defaultsSparse() []string {
	return []string{
		"{managed: {members: [{capacityPerMember: 1Gi}]}}",
		"{managed: {leader: null, scaleIn: null, members: [{capacityPerMember: 1Gi, localDisks: [{path: /mnt/defaults}]}]}}",
		"{managed: {leader: {resources: {}, podMetadata: {}, affinity: {}}, scaleIn: {}, members: [{capacityPerMember: 1Gi, " +
			"transport: {}, resources: {}, securityContext: {}, hostPaths: [{path: /opt/driver}], localDisks: [{path: /mnt/defaults, eviction: {}}]}]}}",
		"{external: {endpoints: [{name: Client, address: '127.0.0.1:1'}, {name: Admin, address: '127.0.0.1:2'}]}}",
	}
}

const defaultsSparseBinding = `{apiVersion: kvcache-operator.io/v1alpha1, kind: KVCachePoolBinding, metadata: {name: sparse, namespace: default},
  spec: {poolRef: {name: absent}, quota: {ceiling: 1Gi}}}`

func defaultsParse[T any](t *testing.T, manifest string) *T {
	t.Helper()
	object := new(T)
	harness.Must(t, yaml.UnmarshalStrict([]byte(manifest), object))
	return object
}

// defaultsByAccessor is what the handlers make of a backend, whether or not anything defaulted it.
func defaultsByAccessor(b *v1alpha1.KVCacheBackend) string {
	leader := b.Leader()
	text := fmt.Sprintln(leader.ReplicaCount(), leader.Election(), leader.Addressing(), b.MultiTenancyEnabled(), leader.Allocation(), b.TransportOf(nil), b.DividesFairly())
	for _, group := range b.Groups() {
		text += fmt.Sprintln(b.Managed().NetworkPolicyMode(), group.GroupName(), b.TransportOf(&group))
	}
	return text
}

func defaultsRendered(b *v1alpha1.KVCacheBackend) []base.Object {
	if b.Managed() == nil {
		return nil
	}
	b = &v1alpha1.KVCacheBackend{ObjectMeta: metav1.ObjectMeta{Name: b.Name}, Spec: b.Spec}
	return slices.Concat(leaderrender.Children(base.DefaultConfig(), b), memberrender.Children(base.DefaultConfig(), b))
}

func TestDefaultsOfTheSchemaTheWebhookAndTheAccessorsAgree(t *testing.T) {
	submit := func() (backends []*v1alpha1.KVCacheBackend, binding *v1alpha1.KVCachePoolBinding) {
		for _, connection := range defaultsSparse() {
			backend, err := admissionSubmit[v1alpha1.KVCacheBackend](t, admissionManifest("sparse", connection))
			harness.Must(t, err)
			backends = append(backends, backend)
		}
		binding, err := admissionSubmit[v1alpha1.KVCachePoolBinding](t, "---\n"+defaultsSparseBinding)
		harness.Must(t, err)
		return backends, binding
	}
	var bySchema []*v1alpha1.KVCacheBackend
	var bindingBySchema *v1alpha1.KVCachePoolBinding
	env.WithoutWebhooks(t, func() { bySchema, bindingBySchema = submit() })
	admitted, _ := submit()

	for i, connection := range defaultsSparse() {
		bare := defaultsParse[v1alpha1.KVCacheBackend](t, admissionManifest("sparse", connection))
		byWebhook := bare.DeepCopy()
		(rules.Rules{Config: base.DefaultConfig()}).DefaultBackend(byWebhook, nil)
		schemaAndImage := bySchema[i].Spec
		schemaAndImage.Image, bare.Spec.Image = byWebhook.Spec.Image, byWebhook.Spec.Image
		if managed := schemaAndImage.Connection.Managed; managed != nil {
			bare.Managed().Leader = ptr.To(ptr.Deref(bare.Leader(), v1alpha1.Leader{}))
			managed.Leader.Handover, bare.Leader().Handover = v1alpha1.HandoverKeepCache, v1alpha1.HandoverKeepCache
		}
		for what, diff := range map[string]string{
			"the schema and the webhook's code":      cmp.Diff(schemaAndImage, byWebhook.Spec),
			"the running webhook and its code":       cmp.Diff(admitted[i].Spec, byWebhook.Spec),
			"the schema and the accessors":           cmp.Diff(defaultsByAccessor(bySchema[i]), defaultsByAccessor(bare)),
			"the children with and without defaults": cmp.Diff(defaultsRendered(admitted[i]), defaultsRendered(bare)),
		} {
			if diff != "" {
				t.Errorf("%s: %s differ:\n%s", connection, what, diff)
			}
		}
	}

	binding := defaultsParse[v1alpha1.KVCachePoolBinding](t, defaultsSparseBinding)
	tenant := binding.Spec.Domain.TenantID()
	binding.Spec.SetDefaults()
	if diff := cmp.Diff(bindingBySchema.Spec, binding.Spec); diff != "" || tenant != bindingBySchema.Spec.Domain.Name {
		t.Errorf("the accessor gives domain %q; the schema and the webhook differ in:\n%s", tenant, diff)
	}
}

func TestDefaultsAndSafetyHoldForABackendThatMissedTheWebhook(t *testing.T) {
	bare, unelected := admissionBackend(""), admissionBackend(v1alpha1.ElectionNone)
	bare.Managed().Leader = nil
	unelected.Leader().Replicas = new(int32(3))
	env.WithoutWebhooks(t, func() {
		env.Backends(t).Create(bare)
		storeWithoutTheRules(t, unelected)
	})
	env.Backends(t).Update(unelected.Name, func(b *v1alpha1.KVCacheBackend) { b.Leader().ExtraArgs = []string{"-v=1"} })
	leaderOf := func(backend string) *appsv1.Deployment {
		return harness.Of(t, env.Kube.AppsV1().Deployments(harness.StoreNamespace)).
			Await(base.LeaderName(backend), "the leader", func(*appsv1.Deployment) error { return nil })
	}
	if got := *leaderOf(unelected.Name).Spec.Replicas; got != 1 {
		t.Errorf("None with three replicas runs %d", got)
	}

	spelledOut := bare.DeepCopy()
	spelledOut.Spec.Image = v1alpha1.DefaultStoreImage
	spelledOut.Managed().Leader = &v1alpha1.Leader{MultiTenancy: new(true), ElectionBackend: v1alpha1.ElectionKubernetes}
	rendered := defaultsRendered(spelledOut)
	want := rendered[slices.IndexFunc(rendered, func(o base.Object) bool { _, ok := o.(*appsv1.Deployment); return ok })]
	if got := leaderOf(bare.Name); leaderrender.StampOf(got) != leaderrender.StampOf(want) {
		t.Errorf("without multiTenancy and electionBackend the leader runs %q", got.Spec.Template.Spec.Containers[0].Args)
	}

	// The stored fault does not stand in the way of an edit elsewhere.
	env.Backends(t).Update(unelected.Name, func(b *v1alpha1.KVCacheBackend) { b.Groups()[0].NodeSelector["still"] = "none" })
}
