package rules

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/engine"
	"github.com/kvcache-operator/kvcache-operator/render/tenants"
	"github.com/kvcache-operator/kvcache-operator/webhook/inject"
)

// Inject points a Pod's engine at the cache of the Binding that it names. The store's health plays
// no part, so a failover holds up no Pod. If there are faults, the Pod must be discarded.
func (rules Rules) Inject(namespace string, pod *corev1.Pod) Result {
	var r Result
	unknown, known := inject.UnknownAnnotations(pod)
	for _, key := range unknown[:min(len(unknown), len(known))] {
		if key == v1alpha1.LabelInject {
			r.warn(inject.AnnotationPath(key), "has no effect as an annotation; only the label counts")
		} else {
			r.warn(field.NewPath("metadata", "annotations"), "%.80q is not an annotation of this operator, and has no effect; did you mean %s?", key, nearest(key, known))
		}
	}
	target, backend := rules.engineTarget(&r, namespace, pod.Annotations)
	if backend == nil {
		// Without a target there are no values to conflict with, but the annotations can be checked.
		r.refuse(inject.CheckAnnotations(pod)...)
		return r
	}
	warnings, faults := inject.Pod(pod, target)
	r.add(Result{Faults: faults, Warnings: warnings})
	if _, checks := pod.Annotations[engine.AnnotationCheck]; checks && len(faults) == 0 {
		engine.PrepareCheck(pod, rules.Config, backend, rules.store(backend))
	}
	return r
}

// Tenants is what the rules may know of the ledger's secrets.
type Tenants interface {
	// Tenant returns the whole name that has a public part, or "" if it is not on record.
	Tenant(backend, public string) string
}

// engineTarget returns no backend if it has refused the Pod.
func (rules Rules) engineTarget(r *Result, namespace string, annotations map[string]string) (engine.Target, *v1alpha1.KVCacheBackend) {
	path, given, name := inject.AnnotationPath(v1alpha1.AnnotationBinding), annotations[v1alpha1.AnnotationBinding], tenants.BindingOf(namespace, annotations)
	if name.Name == "" || name.Namespace == "" {
		r.refuse(field.Required(path, "name a KVCachePoolBinding of the Pod's namespace, or as NAMESPACE/NAME one that is shared with it"))
	}
	checkObjectName(r, path, name.Namespace)
	if checkObjectName(r, path, name.Name); len(r.Faults) > 0 {
		return engine.Target{}, nil
	}
	binding := rules.View.Binding(name.Namespace, name.Name)
	if name.Namespace != namespace && (binding == nil || !slices.Contains(binding.Spec.SharedWith, namespace)) {
		r.refuse(field.Invalid(path, given, fmt.Sprintf(
			"namespace %s shares no KVCachePoolBinding of this name with %s; its owner can add that to spec.sharedWith", name.Namespace, namespace)))
		return engine.Target{}, nil
	}
	backend, problem := rules.backendBehind(namespace, binding)
	if problem != "" {
		r.refuse(field.Invalid(path, given, problem))
		return engine.Target{}, nil
	}
	target := engine.TargetOf(rules.Config, backend, rules.store(backend)).For(binding)
	if rules.Tenants == nil {
		return target, backend
	}
	shown := tenants.Shown(binding)
	decided := shown != "" || binding.Status.Claim == v1alpha1.ClaimHeld
	if target.HasTenants() {
		target.Tenant = rules.Tenants.Tenant(backend.Name, shown)
		decided = target.Tenant != ""
	}
	// The ledger must have seen each namespace that is told the tenant.
	if r.Undecided = !decided || name.Namespace != namespace && !slices.Contains(binding.Status.SharedWith, namespace); r.Undecided {
		r.refuse(field.Invalid(path, given, "the operator has yet to give the Binding its domain; try again"))
		return engine.Target{}, nil
	}
	return target, backend
}

// backendBehind returns a Binding's backend, or why no new Pod may use the Binding.
func (rules Rules) backendBehind(namespace string, binding *v1alpha1.KVCachePoolBinding) (_ *v1alpha1.KVCacheBackend, problem string) {
	if binding == nil {
		return nil, fmt.Sprintf("namespace %s has no KVCachePoolBinding of this name; create it first", namespace)
	}
	if binding.DeletionTimestamp != nil {
		return nil, "the Binding is being deleted, and a new Pod would hold up its release; use another"
	}
	if binding.Status.Claim == v1alpha1.ClaimRefused {
		return nil, "the Binding does not hold its domain, so the Pod could use another's keys: " + binding.Status.PhaseMessage
	}
	pool := rules.View.Pool(binding.Spec.PoolRef.Name)
	if pool == nil {
		return nil, fmt.Sprintf("the Binding's KVCachePool %q does not exist; a cluster administrator must create it first", binding.Spec.PoolRef.Name)
	}
	if rules.shutsOut(pool, namespace) {
		return nil, notAllowed(pool, namespace)
	}
	backend := rules.View.Backend(pool.BackendName())
	if backend == nil {
		return nil, fmt.Sprintf("the KVCacheBackend %q of pool %s does not exist; a cluster administrator must create it first", pool.BackendName(), pool.Name)
	}
	return backend, ""
}

// UnlabelledWarnings names a Pod, or the template at path, that names a Binding and yet will not be injected.
// The label's value "false" says that this is meant.
func UnlabelledWarnings(path string, meta metav1.ObjectMeta) []string {
	if !asksForInjection(meta) {
		return nil
	}
	return []string{fmt.Sprintf(`%s: no cache will be used without the label %s: "true"; add it, or set it to "false" if that is meant`,
		strings.TrimPrefix(path+".metadata.labels", "."), v1alpha1.LabelInject)}
}

// MisplacedWarnings names metadata that asks for injection though it is not that of the Pod template.
func MisplacedWarnings(path string, meta metav1.ObjectMeta, templatePath string) []string {
	if !asksForInjection(meta) {
		return nil
	}
	return []string{fmt.Sprintf("%s: the label %s and its annotations have no effect here, so the Pods will use no cache; move them to %s.metadata",
		path, v1alpha1.LabelInject, templatePath)}
}

func asksForInjection(meta metav1.ObjectMeta) bool {
	value, labelled := meta.Labels[v1alpha1.LabelInject]
	return value != "false" && (labelled || meta.Annotations[v1alpha1.AnnotationBinding] != "")
}
