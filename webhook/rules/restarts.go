package rules

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/render/engine"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
	"github.com/kvcache-operator/kvcache-operator/render/running"
)

// Running is what the rules may know of a backend's workloads and its engines.
type Running interface {
	// Store returns what a backend runs.
	Store(backend *v1alpha1.KVCacheBackend) running.Store
	// Engines returns the injected Pods of a Binding that have not finished.
	Engines(binding *v1alpha1.KVCachePoolBinding) []*corev1.Pod
	// Nodes returns the names of the nodes that a group selects, and false if they cannot be read.
	Nodes(group *v1alpha1.MemberGroup) (sets.Set[string], bool)
}

// store returns what a backend runs. Without a cluster, that is its spec.
func (rules Rules) store(backend *v1alpha1.KVCacheBackend) running.Store {
	if rules.Running == nil {
		return running.Settled(rules.Config, backend)
	}
	return rules.Running.Store(backend)
}

// edit is a change to a managed backend. Both versions have their defaults.
type edit struct {
	Rules
	backend, old *v1alpha1.KVCacheBackend
	store        running.Store
	// releases means that it ends a hold, and so lets earlier edits through.
	releases bool
}

// warnOfEdit says what an edit will cost, if anything.
func (rules Rules) warnOfEdit(r *Result, backend, old *v1alpha1.KVCacheBackend) {
	now := time.Now()
	hold := base.UpdatesHold(backend, now)
	// A client may send any status with an edit, or none.
	backend = new(*backend)
	backend.Status = old.Status
	e := edit{Rules: rules, backend: backend, old: old, store: rules.store(old), releases: !hold.Active() && base.UpdatesHold(old, now).Active()}
	if backend.Managed() != nil {
		leader, members, stops := e.warnOfLeader(r), e.warnOfMembers(r), e.warnOfStops(r)
		e.warnOfGuarantees(r)
		if hold.Active() && (leader || members || stops) {
			r.warn(updatesPath, "Pods that serve are not restarted for this change until %s", hold.Until)
		}
	}
	e.warnOfEngines(r)
}

// warnOfLeader reports whether the edit replaces the serving leader. It does not if it returns to that one's inputs.
func (e edit) warnOfLeader(r *Result) bool {
	wanted := leaderrender.InputsOf(e.Config, e.backend)
	changed := e.releases || !wanted.Equal(leaderrender.InputsOf(e.Config, e.old))
	if !changed || e.store.Serving == nil || e.store.Wanted(e.Config, e.backend).Stamp == e.store.Serving.Stamp {
		return false
	}
	if cost := e.store.LeaderRestartCost(wanted); cost != "" {
		r.Warnings = append(r.Warnings, "this change restarts the leader: "+cost)
	}
	return true
}

func (e edit) warnOfMembers(r *Result) bool {
	var groups []string
	for _, spec := range e.backend.Groups() {
		before, group := groupNamed(e.old, spec.Name), e.store.Group(spec.Name)
		if !e.releases && before != nil && memberrender.InputsOf(e.Config, e.backend, &spec).Equal(memberrender.InputsOf(e.Config, e.old, before)) {
			continue
		}
		wanted := group.Wanted(e.Config, e.backend, &spec).Stamp
		if slices.ContainsFunc(group.Up(), func(pod *corev1.Pod) bool { return memberrender.StampOf(pod.Annotations) != wanted }) {
			groups = append(groups, spec.Name)
		}
	}
	if len(groups) == 0 {
		return false
	}
	if cost := e.store.MemberRestartCost(e.backend, groups); cost != "" {
		r.Warnings = append(r.Warnings, fmt.Sprintf("this change restarts the members of group %s: %s", strings.Join(groups, ", "), cost))
	}
	return true
}

func (e edit) warnOfEngines(r *Result) {
	target := engine.TargetOf(e.Config, e.backend, running.Store{})
	if e.releases || target != engine.TargetOf(e.Config, e.old, running.Store{}) {
		e.warnOfStaleEngines(r, target, e.bindingsOn(e.backend.Name)...)
	}
}

// warnOfStaleEngines names the Pods that will not have a target's settings until they are replaced.
func (rules Rules) warnOfStaleEngines(r *Result, target engine.Target, bindings ...*v1alpha1.KVCachePoolBinding) {
	if rules.Running == nil {
		return
	}
	var restarts engine.Restarts
	for _, binding := range bindings {
		for _, pod := range rules.Running.Engines(binding) {
			restarts.Check(pod, target.For(binding))
		}
	}
	if restarts.Needed() {
		r.Warnings = append(r.Warnings, fmt.Sprintf("once this change is in force, these Pods need a restart to get the new %s: %s", restarts.Settings(), restarts.Pods()))
	}
}
