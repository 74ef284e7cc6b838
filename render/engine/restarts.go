package engine

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Restarts collects the Pods that must be replaced to get a target's settings.
type Restarts struct {
	pods, settings []string
	// CutOff means that at least one cannot use the cache until then.
	CutOff bool
	// Tenantless means that one was given no tenant, and so now uses the default one in place of its own.
	Tenantless bool
}

// Check adds a Pod if what it was given has gone stale.
func (r *Restarts) Check(pod *corev1.Pod, target Target) {
	injected := InjectedInto(pod)
	settings, cutOff := injected.Stale(target)
	r.Tenantless = r.Tenantless || injected.Tenant == "" && slices.Contains(settings, settingTenant)
	if len(settings) == 0 || pod.DeletionTimestamp != nil {
		return
	}
	r.pods, r.CutOff = append(r.pods, pod.Namespace+"/"+pod.Name), r.CutOff || cutOff
	r.settings = slices.Compact(slices.Sorted(slices.Values(append(r.settings, settings...))))
}

// Needed reports whether any Pod was added.
func (r Restarts) Needed() bool { return len(r.pods) > 0 }

// Settings lists what has gone stale.
func (r Restarts) Settings() string { return strings.Join(r.settings, " and ") }

// Pods names the first few.
func (r Restarts) Pods() string {
	const named = 8
	list := strings.Join(r.pods[:min(len(r.pods), named)], ", ")
	if len(r.pods) > named {
		list += fmt.Sprintf(" and %d more", len(r.pods)-named)
	}
	return list
}
