package rules

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render"
)

// Inject points a Pod's engine at the cache of the Binding that it names. The store's health plays
// no part, so a failover holds up no Pod. If there are faults, the Pod must be discarded.
func (rules Rules) Inject(namespace string, pod *corev1.Pod) Result {
	var r Result
	target, ok := rules.engineTarget(&r, namespace, pod.Annotations[v1alpha1.AnnotationBinding])
	if !ok {
		// Without a target there are no values to conflict with, but the annotations can be checked.
		r.refuse(render.CheckInjectionAnnotations(pod)...)
		return r
	}
	warnings, faults := render.Inject(pod, target)
	r.add(Result{Faults: faults, Warnings: warnings})
	return r
}

func (rules Rules) engineTarget(r *Result, namespace, name string) (_ render.EngineTarget, ok bool) {
	path := render.AnnotationPath(v1alpha1.AnnotationBinding)
	if name == "" {
		r.refuse(field.Required(path, "name a KVCachePoolBinding of the Pod's namespace"))
	}
	if checkObjectName(r, path, name); len(r.Faults) > 0 {
		return render.EngineTarget{}, false
	}
	binding := rules.View.Binding(namespace, name)
	backend, problem := rules.backendBehind(namespace, binding)
	if problem != "" {
		r.refuse(field.Invalid(path, name, problem))
		return render.EngineTarget{}, false
	}
	return rules.Config.EngineTarget(backend, binding), true
}

// backendBehind returns a Binding's backend, or why no new Pod may use the Binding.
func (rules Rules) backendBehind(namespace string, binding *v1alpha1.KVCachePoolBinding) (_ *v1alpha1.KVCacheBackend, problem string) {
	if binding == nil {
		return nil, fmt.Sprintf("namespace %s has no KVCachePoolBinding of this name; create it first", namespace)
	}
	if binding.DeletionTimestamp != nil {
		return nil, "the Binding is being deleted, and a new Pod would hold up its release; use another"
	}
	if c := meta.FindStatusCondition(binding.Status.Conditions, v1alpha1.ConditionDomainExclusive); c != nil && c.Status == metav1.ConditionFalse {
		return nil, "the Binding does not hold its domain, so the Pod would use another's keys: " + c.Message
	}
	pool := rules.View.Pool(binding.Spec.PoolRef.Name)
	if pool == nil {
		return nil, fmt.Sprintf("the Binding's KVCachePool %q does not exist; create it first", binding.Spec.PoolRef.Name)
	}
	backend := rules.View.Backend(pool.BackendName())
	if backend == nil {
		return nil, fmt.Sprintf("the KVCacheBackend %q of pool %s does not exist; create it first", pool.BackendName(), pool.Name)
	}
	return backend, ""
}
