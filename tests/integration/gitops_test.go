package integration

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	lua "github.com/yuin/gopher-lua"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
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

// gitOpsVerdicts checks what kstatus and Argo CD make of an object.
func gitOpsVerdicts(t *testing.T, typed runtime.Object, want string) error {
	t.Helper()
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	harness.Must(t, err)
	object := &unstructured.Unstructured{Object: content}
	object.SetGroupVersionKind(v1alpha1.SchemeGroupVersion.WithKind(reflect.TypeOf(typed).Elem().Name()))
	result, err := status.Compute(object)
	harness.Must(t, err)
	if got := fmt.Sprint(result.Status, " and ", argoHealth(t, object)); got != want {
		return fmt.Errorf("the %s is %s, want %s", object.GetKind(), got, want)
	}
	return nil
}

func TestGitOpsToolsCallNothingReadyTooEarly(t *testing.T) {
	t.Parallel()
	name := harness.Name("gitops")
	backends, pools, bindings := env.Backends(t), env.Pools(t), env.Bindings(t, env.CreateNamespace(t))
	// The answer to a write shows an object as it is before the operator has seen it.
	waitsAndTurnsReady := func(written ...runtime.Object) {
		for _, object := range written {
			harness.Must(t, gitOpsVerdicts(t, object, "InProgress and Progressing"))
		}
		harness.Eventually(t, "all three to be ready", func() error {
			const ready = "Current and Healthy"
			return errors.Join(gitOpsVerdicts(t, backends.Get(name), ready), gitOpsVerdicts(t, pools.Get(name), ready), gitOpsVerdicts(t, bindings.Get(name), ready))
		})
	}
	waitsAndTurnsReady(
		backends.Create(harness.NewBackend(name)),
		pools.Create(harness.NewPool(name, name, "1Gi")),
		bindings.Create(harness.NewBinding("", name, name, "1Gi")))
	waitsAndTurnsReady(
		backends.Update(name, func(b *v1alpha1.KVCacheBackend) { b.Leader().Replicas = new(int32(2)) }),
		pools.Update(name, func(p *v1alpha1.KVCachePool) { p.Spec.Quota.Total = resource.MustParse("2Gi") }),
		bindings.Update(name, func(b *v1alpha1.KVCachePoolBinding) { b.Spec.Quota.Ceiling = resource.MustParse("2Gi") }))

	env.Kubelet.Inject(t, name, kubelet.OnImage("typo", kubelet.Fault{PullError: "no such image"}))
	backends.Update(name, func(b *v1alpha1.KVCacheBackend) { b.Spec.Image = "typo" })
	backends.Await(name, "a stuck rollout to show", func(b *v1alpha1.KVCacheBackend) error { return gitOpsVerdicts(t, b, "InProgress and Degraded") })
}
