package integration

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	lua "github.com/yuin/gopher-lua"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"
	"sigs.k8s.io/yaml"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness/kubelet"
)

// argoHealth runs the shipped check as Argo CD does: in gopher-lua, with the base library and the object as obj.
func argoHealth(t *testing.T, object *unstructured.Unstructured) string {
	t.Helper()
	var patch corev1.ConfigMap
	text, err := os.ReadFile(filepath.Join(env.Root, "manifests", "argocd", "health.yaml"))
	harness.Must(t, err)
	harness.Must(t, yaml.UnmarshalStrict(text, &patch))
	vm := lua.NewState(lua.Options{SkipOpenLibs: true})
	defer vm.Close()
	lua.OpenBase(vm)
	vm.SetGlobal("obj", luaValue(vm, object.Object))
	harness.Must(t, vm.DoString(patch.Data["resource.customizations.health."+v1alpha1.GroupName+"_"+object.GetKind()]))
	return vm.GetField(vm.Get(-1), "status").String()
}

func luaValue(vm *lua.LState, value any) lua.LValue {
	switch value := value.(type) {
	case map[string]any:
		table := vm.NewTable()
		for key, item := range value {
			table.RawSetString(key, luaValue(vm, item))
		}
		return table
	case int64:
		return lua.LNumber(value)
	default:
		return lua.LString(fmt.Sprint(value))
	}
}

func TestGitOpsToolsCallNothingReadyTooEarly(t *testing.T) {
	name, namespace := harness.Name("gitops"), env.CreateNamespace(t)
	verdicts := func(want string) func() error {
		return func() error {
			for kind, namespace := range map[string]string{v1alpha1.ResourceBackends: "", v1alpha1.ResourcePools: "", v1alpha1.ResourceBindings: namespace} {
				object, err := env.Dynamic.Resource(v1alpha1.SchemeGroupVersion.WithResource(kind)).Namespace(namespace).Get(t.Context(), name, metav1.GetOptions{})
				harness.Must(t, err)
				result, err := status.Compute(object)
				harness.Must(t, err)
				if got := fmt.Sprint(result.Status, " and ", argoHealth(t, object)); got != want {
					return fmt.Errorf("the %s is %s, want %s", object.GetKind(), got, want)
				}
			}
			return nil
		}
	}
	const waiting, ready = "InProgress and Progressing", "Current and Healthy"
	unseen := func(change func()) {
		env.WithoutWebhooks(t, func() {
			env.Operator.Stop(t)
			change()
			harness.Must(t, verdicts(waiting)())
			env.Operator.Start(t)
		})
	}

	unseen(func() {
		env.Backends(t).Create(harness.NewBackend(name))
		env.Pools(t).Create(harness.NewPool(name, name, "1Gi"))
		env.Bindings(t, namespace).Create(harness.NewBinding(namespace, name, name, "1Gi"))
	})
	harness.Eventually(t, "all three to be ready", verdicts(ready))
	unseen(func() {
		env.Backends(t).Update(name, func(b *v1alpha1.KVCacheBackend) { b.Leader().Replicas = new(int32(2)) })
		env.Pools(t).Update(name, func(p *v1alpha1.KVCachePool) { p.Spec.Quota.Total = resource.MustParse("2Gi") })
		env.Bindings(t, namespace).Update(name, func(b *v1alpha1.KVCachePoolBinding) { b.Spec.Quota.Ceiling = resource.MustParse("2Gi") })
	})
	harness.Eventually(t, "the edits to be ready", verdicts(ready))

	env.Kubelet.Inject(t, name, kubelet.OnImage("typo", kubelet.Fault{PullError: "no such image"}))
	env.Backends(t).Update(name, func(b *v1alpha1.KVCacheBackend) { b.Spec.Image = "typo" })
	harness.Eventually(t, "a stuck rollout to show", func() error {
		object, err := env.Dynamic.Resource(v1alpha1.SchemeGroupVersion.WithResource(v1alpha1.ResourceBackends)).Get(t.Context(), name, metav1.GetOptions{})
		if err == nil && argoHealth(t, object) != "Degraded" {
			err = errors.New("the backend is not Degraded")
		}
		return err
	})
}
