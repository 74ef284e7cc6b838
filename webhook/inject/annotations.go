package inject

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/engine"
)

// The values of the role and arguments annotations.
const (
	rolePrefill = "Prefill"
	roleDecode  = "Decode"

	argumentsAuto = "Auto"
	argumentsSkip = "Skip"
)

// injectionAnnotations are the keys under the operator's prefix that mean something on an engine's Pod.
var injectionAnnotations = []string{
	v1alpha1.AnnotationBinding, v1alpha1.AnnotationEngine, v1alpha1.AnnotationContainer, v1alpha1.AnnotationRole,
	v1alpha1.AnnotationArguments, v1alpha1.AnnotationModelRevision, engine.AnnotationConfig, engine.AnnotationInjected,
	engine.AnnotationCheck,
}

// CheckAnnotations returns the faults in a Pod's choice of engine, role, arguments and container.
func CheckAnnotations(pod *corev1.Pod) field.ErrorList {
	in := &injection{pod: pod}
	in.readAnnotations()
	return in.faults
}

// UnknownAnnotations returns the Pod's annotations that have the operator's prefix and no
// meaning, and the ones that they may have been meant to be.
func UnknownAnnotations(pod *corev1.Pod) (unknown, known []string) {
	for _, key := range slices.Sorted(maps.Keys(pod.Annotations)) {
		if strings.HasPrefix(strings.ToLower(key), v1alpha1.GroupName+"/") && !slices.Contains(injectionAnnotations, key) {
			unknown = append(unknown, key)
		}
	}
	return unknown, slices.Clone(injectionAnnotations)
}

func (in *injection) readAnnotations() {
	var names []string
	for _, engine := range engines {
		names = append(names, engine.name)
	}
	if i := slices.Index(names, in.choose(v1alpha1.AnnotationEngine, names...)); i >= 0 {
		in.engine = engines[i]
	}
	if in.pod.Annotations[v1alpha1.AnnotationRole] != "" {
		in.role = in.choose(v1alpha1.AnnotationRole, rolePrefill, roleDecode)
	}
	if in.pod.Annotations[v1alpha1.AnnotationArguments] != "" {
		in.skipArguments = in.choose(v1alpha1.AnnotationArguments, argumentsAuto, argumentsSkip) == argumentsSkip
	}
	in.modelRevision = in.pod.Annotations[v1alpha1.AnnotationModelRevision]
	in.chooseContainer()
}

// AnnotationPath is the field path of one of a Pod's annotations.
func AnnotationPath(key string) *field.Path { return field.NewPath("metadata", "annotations").Key(key) }

// choose returns the choice that an annotation names, in any letter case.
func (in *injection) choose(key string, choices ...string) string {
	value := in.pod.Annotations[key]
	if i := slices.IndexFunc(choices, func(choice string) bool { return strings.EqualFold(choice, value) }); i >= 0 {
		return choices[i]
	}
	if value == "" {
		in.refuse(field.Required(AnnotationPath(key), "set it to one of "+strings.Join(choices, ", ")))
	} else {
		in.refuse(field.NotSupported(AnnotationPath(key), value, choices))
	}
	return ""
}

func (in *injection) chooseContainer() {
	var names []string
	for _, container := range in.pod.Spec.Containers {
		names = append(names, container.Name)
	}
	path, wanted := AnnotationPath(v1alpha1.AnnotationContainer), in.pod.Annotations[v1alpha1.AnnotationContainer]
	if wanted == "" && len(names) == 1 {
		wanted = names[0]
	}
	switch i := slices.Index(names, wanted); {
	case i >= 0:
		in.container, in.path = &in.pod.Spec.Containers[i], field.NewPath("spec", "containers").Index(i)
	case wanted == "":
		in.refuse(field.Required(path, fmt.Sprintf("the Pod has %d containers; name the engine's, one of %s", len(names), strings.Join(names, ", "))))
	default:
		in.refuse(field.NotSupported(path, wanted, names))
	}
}
