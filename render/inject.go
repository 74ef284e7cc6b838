package render

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// EngineTarget is the cache that an engine is pointed at.
type EngineTarget struct {
	// Address is the serving leader's host:port.
	Address string
	// Protocol is the transport, in the store's spelling.
	Protocol string
	// Tenant is empty if the store has no ledger.
	Tenant string
	// BlockSize and DType are the domain's shape, where it states one.
	BlockSize int32
	DType     string
}

// EngineTarget describes a Binding's cache. It reads no status, so a failover does not change it.
func (c Config) EngineTarget(backend *v1alpha1.KVCacheBackend, binding *v1alpha1.KVCachePoolBinding) EngineTarget {
	domain := binding.Spec.Domain
	target := EngineTarget{
		Address: c.ClientEndpoint(backend), Protocol: engineProtocol(backend),
		BlockSize: domain.BlockSize, DType: domain.DType,
	}
	if backend.MultiTenancyEnabled() {
		target.Tenant = domain.TenantID()
	}
	return target
}

// engineProtocol is the members' transport if they agree on one, and otherwise the backend's.
func engineProtocol(backend *v1alpha1.KVCacheBackend) string {
	var protocols []string
	for _, group := range backend.Groups() {
		protocols = append(protocols, Protocol(backend.TransportOf(&group).Protocol))
	}
	if protocols = slices.Compact(protocols); len(protocols) == 1 {
		return protocols[0]
	}
	return Protocol(backend.TransportOf(nil).Protocol)
}

// The values of the engine and role annotations.
const (
	engineVLLM    = "vLLM"
	engineSGLang  = "SGLang"
	engineGeneric = "Generic"

	rolePrefill = "Prefill"
	roleDecode  = "Decode"
)

// injection is the work on one container. It only ever appends, and only what is not there yet.
type injection struct {
	pod          *corev1.Pod
	container    *corev1.Container
	path         *field.Path
	target       EngineTarget
	engine, role string

	faults   field.ErrorList
	warnings []string
}

// Inject points the engine that a Pod's annotations name at target. A second call changes nothing.
// If there are faults, the Pod is half changed and must be discarded.
func Inject(pod *corev1.Pod, target EngineTarget) (warnings []string, faults field.ErrorList) {
	in := &injection{pod: pod, target: target}
	in.readAnnotations()
	if len(in.faults) > 0 {
		return nil, in.faults
	}
	// A later call must find the same container, even if another webhook has added a sidecar since.
	pod.Annotations[v1alpha1.AnnotationContainer] = in.container.Name

	switch in.engine {
	case engineVLLM:
		in.vLLM()
	case engineSGLang:
		in.sgLang()
	default:
		in.forbidEnv(envConfigPath, "Mooncake would read that file instead of the injected variables")
		in.storeEnv()
	}
	for _, timeout := range RPCTimeoutEnv() {
		in.offerEnv(timeout)
	}
	return in.warnings, in.faults
}

// CheckInjectionAnnotations returns the faults in a Pod's choice of engine, role and container.
func CheckInjectionAnnotations(pod *corev1.Pod) field.ErrorList {
	in := &injection{pod: pod}
	in.readAnnotations()
	return in.faults
}

func (in *injection) readAnnotations() {
	in.engine = in.choose(v1alpha1.AnnotationEngine, engineVLLM, engineSGLang, engineGeneric)
	if in.pod.Annotations[v1alpha1.AnnotationRole] != "" {
		in.role = in.choose(v1alpha1.AnnotationRole, rolePrefill, roleDecode)
	}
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

func (in *injection) refuse(fault *field.Error) { in.faults = append(in.faults, fault) }
