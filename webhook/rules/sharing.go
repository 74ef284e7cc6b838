package rules

import (
	"fmt"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// Namespaces is what the rules may know of namespaces.
type Namespaces interface {
	// NamespaceLabels returns false if there is no such namespace.
	NamespaceLabels(name string) (map[string]string, bool)
}

var (
	guaranteedPath = specPath.Child("quota", "guaranteed")
	allowedPath    = specPath.Child("allowedNamespaces")
)

func checkGuarantee(r *Result, quota v1alpha1.BindingQuota) {
	guaranteed := quota.Guaranteed
	if guaranteed == nil || guaranteed.IsZero() {
		return
	}
	if checkSize(r, guaranteedPath, *guaranteed, mebibyte) && guaranteed.Cmp(quota.Ceiling) > 0 {
		r.refuse(field.Invalid(guaranteedPath, guaranteed.String(), fmt.Sprintf("is above the ceiling of %s; lower it, or raise the ceiling", &quota.Ceiling)))
	}
}

// checkDemand judges a Binding that is new, or that asks for more than before.
func (rules Rules) checkDemand(r *Result, binding, old *v1alpha1.KVCachePoolBinding, pool *v1alpha1.KVCachePool) {
	var before v1alpha1.BindingQuota
	if old != nil {
		before = old.Spec.Quota
	}
	quota := binding.Spec.Quota
	higher := quota.Ceiling.Cmp(before.Ceiling) > 0
	surer := quota.Guaranteed != nil && quota.Guaranteed.Cmp(ptr.Deref(before.Guaranteed, resource.Quantity{})) > 0
	if pool == nil || !higher && !surer {
		return
	}
	if rules.shutsOut(pool, binding.Namespace) {
		r.refuse(field.Invalid(poolRefPath, pool.Name, notAllowed(pool, binding.Namespace)))
		return
	}
	backend := rules.View.Backend(pool.BackendName())
	if backend == nil || backend.DividesFairly() || len(r.Faults) > 0 {
		return
	}
	if surer {
		r.warn(guaranteedPath, "has no effect until the administrator of KVCacheBackend %s sets its quotaPolicy to Fair", backend.Name)
	}
	if higher && backend.Status.Capacity != nil && hasLedger(backend) {
		rules.warnOfCutGrants(r, binding, before.Ceiling, backend)
	}
}

// warnOfSharing says what an edit of sharedWith will not achieve, and what it may cost.
func (rules Rules) warnOfSharing(r *Result, binding, old *v1alpha1.KVCachePoolBinding, pool *v1alpha1.KVCachePool) {
	path, before := specPath.Child("sharedWith"), ptr.Deref(old, v1alpha1.KVCachePoolBinding{})
	for i, namespace := range binding.Spec.SharedWith {
		if !slices.Contains(before.Spec.SharedWith, namespace) && rules.shutsOut(pool, namespace) {
			r.warn(path.Index(i), "has no effect, since %s", notAllowed(pool, namespace))
		}
	}
	for _, namespace := range before.Status.SharedWith {
		if slices.Contains(binding.Spec.SharedWith, namespace) || !slices.Contains(before.Spec.SharedWith, namespace) {
			continue
		}
		const cost = "the domain gets a new tenant: its keys are lost, and its Pods need a restart"
		switch backend := rules.View.Backend(pool.BackendName()); {
		case backend == nil:
		case before.Status.Tenant == "" || before.Status.Tenant == v1alpha1.DefaultDomainName:
			r.warn(path, "this domain has no secret tenant, so only the backend's networkPolicy keeps namespace %s out", namespace)
		case !backend.KeepsUnboundOut() || rules.boundElsewhere(namespace, binding, backend):
			r.warn(path, "namespace %s can still reach the store, so %s", namespace, cost)
		default:
			r.warn(path, "namespace %s may know this domain's tenant; if it ever gets another Binding on this backend, %s", namespace, cost)
		}
	}
}

func (rules Rules) boundElsewhere(namespace string, binding *v1alpha1.KVCachePoolBinding, backend *v1alpha1.KVCacheBackend) bool {
	return slices.ContainsFunc(rules.bindingsOn(backend.Name), func(other *v1alpha1.KVCachePoolBinding) bool {
		return other.UID != binding.UID && (other.Namespace == namespace || slices.Contains(other.Status.SharedWith, namespace))
	})
}

func notAllowed(pool *v1alpha1.KVCachePool, namespace string) string {
	return fmt.Sprintf("KVCachePool %s allows only namespaces that match %s; its administrator can label namespace %s, or widen allowedNamespaces",
		pool.Name, metav1.FormatLabelSelector(pool.Spec.AllowedNamespaces), namespace)
}

// shutsOut is false if the namespace's labels are not known.
func (rules Rules) shutsOut(pool *v1alpha1.KVCachePool, namespace string) bool {
	if pool.Spec.AllowedNamespaces == nil || rules.Namespaces == nil {
		return false
	}
	labels, known := rules.Namespaces.NamespaceLabels(namespace)
	return known && !pool.Spec.Allows(labels)
}

func (rules Rules) warnOfCutGrants(r *Result, binding *v1alpha1.KVCachePoolBinding, before resource.Quantity, backend *v1alpha1.KVCacheBackend) {
	size := func(q resource.Quantity) float64 { return q.AsApproximateFloat64() }
	others, asked := 0, 0.0
	for _, pool := range rules.View.PoolsOf(backend.Name) {
		for _, other := range rules.View.BindingsOf(pool.Name) {
			if other.Namespace != binding.Namespace || other.Name != binding.Name {
				others, asked = others+1, asked+min(size(other.Spec.Quota.Ceiling), size(pool.Spec.Quota.Total))
			}
		}
	}
	memory, after := size(backend.Status.Capacity.Total), asked+size(binding.Spec.Quota.Ceiling)
	if others > 0 && memory > 0 && after > memory {
		r.warn(ceilingPath, "the ceilings on KVCacheBackend %s will exceed its %s, which cuts the grants of %d other Bindings by %.0f%%, even while this one is idle; "+
			"lower it, or ask the backend's administrator for quotaPolicy Fair",
			backend.Name, v1alpha1.SizeText(int64(memory)), others, math.Ceil(100-100*max(memory, asked+size(before))/after))
	}
}

func (rules Rules) checkAllowedNamespaces(r *Result, pool, old *v1alpha1.KVCachePool) {
	selector := pool.Spec.AllowedNamespaces
	if old != nil && equality.Semantic.DeepEqual(selector, old.Spec.AllowedNamespaces) {
		return
	}
	if r.refuse(metavalidation.ValidateLabelSelector(selector, metavalidation.LabelSelectorValidationOptions{}, allowedPath)...); len(r.Faults) > 0 {
		return
	}
	var outsiders []string
	for _, binding := range rules.View.BindingsOf(pool.Name) {
		if rules.shutsOut(pool, binding.Namespace) {
			outsiders = append(outsiders, binding.Namespace+"/"+binding.Name)
		}
	}
	if len(outsiders) > 0 {
		r.warn(allowedPath, "%d of the pool's Bindings, such as %s, do not fit; those that hold a domain keep their quota and their keys, and get no new Pods", len(outsiders), outsiders[0])
	}
}
