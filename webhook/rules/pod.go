package rules

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
)

// checkPodSettings refuses now what the API server would refuse later, in a child's Pod template.
func checkPodSettings(r *Result, path *field.Path, settings *v1alpha1.PodSettings) {
	r.refuse(metavalidation.ValidateLabels(settings.NodeSelector, path.Child("nodeSelector"))...)
	checkObjectName(r, path.Child("priorityClassName"), settings.PriorityClassName)
	for i, toleration := range settings.Tolerations {
		checkToleration(r, path.Child("tolerations").Index(i), toleration)
	}
	if settings.Resources != nil {
		checkResources(r, path.Child("resources"), settings.Resources)
	}
	if meta := settings.PodMetadata; meta != nil {
		labels, annotations := path.Child("podMetadata", "labels"), path.Child("podMetadata", "annotations")
		r.refuse(metavalidation.ValidateLabels(meta.Labels, labels)...)
		r.refuse(apivalidation.ValidateAnnotations(meta.Annotations, annotations)...)
		checkOwnKeys(r, labels, meta.Labels, base.LabelName, base.LabelManagedBy, "pod-template-hash", "controller-revision-hash")
		checkOwnKeys(r, annotations, meta.Annotations)
	}
}

func checkOwnKeys(r *Result, path *field.Path, values map[string]string, reserved ...string) {
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if strings.HasPrefix(key, v1alpha1.GroupName+"/") || slices.Contains(reserved, key) {
			r.refuse(field.Invalid(path.Key(key), values[key], "the operator tells its Pods apart by this key; choose another"))
		}
	}
}

// checkObjectName accepts the empty name, which stands for none.
func checkObjectName(r *Result, path *field.Path, name string) {
	if name != "" && len(validation.IsDNS1123Subdomain(name)) > 0 {
		r.refuse(field.Invalid(path, name, "no object can have this name; use lower-case letters, digits, dashes and dots"))
	}
}

func checkToleration(r *Result, path *field.Path, toleration corev1.Toleration) {
	exists := toleration.Operator == corev1.TolerationOpExists
	if toleration.Key != "" {
		r.refuse(metavalidation.ValidateLabelName(toleration.Key, path.Child("key"))...)
	} else if !exists {
		r.refuse(field.Required(path.Child("key"), "name a taint, or set operator to Exists to tolerate all"))
	}
	if exists && toleration.Value != "" {
		r.refuse(field.Invalid(path.Child("value"), toleration.Value, "operator Exists takes no value; remove it or use Equal"))
	}
	if toleration.TolerationSeconds != nil && toleration.Effect != corev1.TaintEffectNoExecute {
		r.refuse(field.Invalid(path.Child("effect"), toleration.Effect, "tolerationSeconds needs the effect NoExecute"))
	}
}

func checkResources(r *Result, path *field.Path, resources *corev1.ResourceRequirements) {
	checkAmounts(r, path.Child("requests"), resources.Requests)
	checkAmounts(r, path.Child("limits"), resources.Limits)
	for _, name := range slices.Sorted(maps.Keys(resources.Requests)) {
		request := resources.Requests[name]
		if limit, limited := resources.Limits[name]; limited && request.Cmp(limit) > 0 {
			r.refuse(field.Invalid(path.Child("requests").Key(string(name)), request.String(),
				"is above the limit of "+limit.String()+"; lower it or raise the limit"))
		}
	}
	if len(resources.Claims) > 0 {
		r.refuse(field.Forbidden(path.Child("claims"), "store Pods have no resource claims; request the device under limits"))
	}
}

func checkAmounts(r *Result, path *field.Path, amounts corev1.ResourceList) {
	for _, name := range slices.Sorted(maps.Keys(amounts)) {
		at, amount := path.Key(string(name)), amounts[name]
		switch {
		case !isResourceName(string(name)):
			r.refuse(field.Invalid(at, string(name), "must be cpu, memory, ephemeral-storage, hugepages-SIZE or a name such as example.com/device"))
		case amount.Sign() < 0:
			r.refuse(field.Invalid(at, amount.String(), "must not be negative"))
		case name == corev1.ResourceMemory && !amount.IsZero() && amount.CmpInt64(mebibyte) < 0:
			checkSize(r, at, amount, mebibyte)
		}
	}
}

func isResourceName(name string) bool {
	standard := slices.Contains([]string{"cpu", "memory", "ephemeral-storage"}, name) || strings.HasPrefix(name, corev1.ResourceHugePagesPrefix)
	return len(validation.IsQualifiedName(name)) == 0 && (standard || strings.Contains(name, "/"))
}

// checkAffinity refuses a node requirement that no node can meet, for lack of terms or for a malformed one.
func checkAffinity(r *Result, path *field.Path, affinity *corev1.Affinity) {
	required := memberrender.RequiredNodes(affinity)
	if required == nil {
		return
	}
	path = path.Child("nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution")
	if len(required.NodeSelectorTerms) == 0 {
		r.refuse(field.Required(path.Child("nodeSelectorTerms"), "give at least one term, or remove the requirement"))
	} else if _, err := nodeaffinity.NewNodeSelector(required); err != nil {
		r.refuse(field.Invalid(path, field.OmitValueType{}, err.Error()))
	}
}

func countSources(from *corev1.EnvVarSource) (count int) {
	for _, given := range []bool{
		from.FieldRef != nil, from.ResourceFieldRef != nil, from.ConfigMapKeyRef != nil, from.SecretKeyRef != nil, from.FileKeyRef != nil,
	} {
		if given {
			count++
		}
	}
	return count
}

func checkEnv(r *Result, path *field.Path, env []corev1.EnvVar, reserved func(name string) (string, bool)) {
	for i, variable := range env {
		at := path.Index(i)
		if reason, isReserved := reserved(variable.Name); isReserved {
			r.refuse(field.Invalid(at.Child("name"), variable.Name, reason))
		}
		for _, problem := range validation.IsRelaxedEnvVarName(variable.Name) {
			r.refuse(field.Invalid(at.Child("name"), variable.Name, problem))
		}
		if variable.Value != "" && variable.ValueFrom != nil {
			r.refuse(field.Forbidden(at.Child("valueFrom"), variable.Name+" has a value too; keep one of the two"))
		} else if variable.ValueFrom != nil && countSources(variable.ValueFrom) != 1 {
			r.refuse(field.Required(at.Child("valueFrom"), "give exactly one source, such as secretKeyRef"))
		}
		if strings.ContainsRune(variable.Value, 0) {
			r.refuse(field.Invalid(at.Child("value"), field.OmitValueType{}, holdsNUL))
		}
	}
}
