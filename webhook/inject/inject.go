// Package inject points the engine in a Pod at a cache.
package inject

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/render/engine"
	"github.com/kvcache-operator/kvcache-operator/webhook/inject/cmdline"
)

// injection is the work on one container. It adds only what is not there yet.
type injection struct {
	pod       *corev1.Pod
	container *corev1.Container
	path      *field.Path
	line      *cmdline.Line
	target    engine.Target

	// injected is the part of target that the engine is given.
	injected engine.Injected

	// What the Pod's annotations ask for.
	engine        adapter
	role          string
	skipArguments bool
	modelRevision string

	// files and env are what the container gains.
	files []corev1.DownwardAPIVolumeFile
	env   []corev1.EnvVar
	// lateConnector is left to the guard, since the engine's options are out of reach.
	lateConnector json.RawMessage
	// lateTenant is left to the guard too, for an engine that may not pass it on.
	lateTenant string

	faults   field.ErrorList
	warnings []string
}

// Pod points the engine that a Pod's annotations name at target. A second call changes nothing.
// If there are faults, the Pod is half changed and must be discarded.
func Pod(pod *corev1.Pod, target engine.Target) (warnings []string, faults field.ErrorList) {
	in := &injection{pod: pod, target: target, injected: engine.Injected{
		Address: target.Address, Protocol: target.Protocol, Tenant: target.Tenant, IPv6: &target.IPv6, Guarded: true,
	}}
	in.readAnnotations()
	if len(in.faults) > 0 {
		return nil, in.faults
	}
	// A later call must find the same container, even if another webhook has added a sidecar since.
	pod.Annotations[v1alpha1.AnnotationContainer] = in.container.Name

	in.removeLauncher()
	in.line = cmdline.Read(in.container)
	in.editCommandLine()
	in.engine.configure(in)
	for _, variable := range clientEnv(target) {
		in.offerEnv(variable)
	}
	if target.IPv6 {
		in.offerEnv(base.IPv6Env())
	}
	in.reachStore()
	in.addGuard()
	in.mountFiles()
	in.writeEnv()
	pod.Annotations[engine.AnnotationInjected] = in.injected.String()
	return in.warnings, in.faults
}

// reachStore has the Pod resolve the leader's Service, and says if it cannot reach every member.
func (in *injection) reachStore() {
	if in.target.MixedProtocols {
		in.warn(AnnotationPath(v1alpha1.AnnotationBinding), "the backend's groups use different transports, and the engine gets only %s; "+
			"blocks on the other groups will miss, so give each transport a backend of its own", in.target.Protocol)
	}
	if !strings.Contains(in.target.Address, ".svc") {
		return
	}
	switch spec := &in.pod.Spec; spec.DNSPolicy {
	case "", corev1.DNSClusterFirst:
		// On the host's network, ClusterFirst falls back to the node's resolver.
		if spec.HostNetwork {
			spec.DNSPolicy = corev1.DNSClusterFirstWithHostNet
		}
	case corev1.DNSDefault:
		in.warn(field.NewPath("spec", "dnsPolicy"), "the node's resolver may not know %s; use ClusterFirstWithHostNet", in.target.Address)
	}
}

func (in *injection) refuse(fault *field.Error) { in.faults = append(in.faults, fault) }

// maxWarnings bounds the answer to a script that starts the engine thousands of times.
const maxWarnings = 20

func (in *injection) warn(path *field.Path, format string, args ...any) {
	warning := path.String() + ": " + fmt.Sprintf(format, args...)
	if len(in.warnings) < maxWarnings && !slices.Contains(in.warnings, warning) {
		in.warnings = append(in.warnings, warning)
	}
}

func (in *injection) scopesByModel() bool { return in.target.Scope() == v1alpha1.KeyScopeModel }
