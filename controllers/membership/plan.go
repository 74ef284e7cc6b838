package membership

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/diagnose"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
	"github.com/kvcache-operator/kvcache-operator/render/running"
)

// planned is what one group's DaemonSet is to be.
type planned struct {
	running running.Group
	// spec describes the members that record makes. record is nil for a group that may not start yet.
	spec   *v1alpha1.MemberGroup
	record *memberrender.Record
	// set is to be ensured. It is nil if the live one, if any, stays as it is.
	set *appsv1.DaemonSet
	// held means that the spec asks for something else, which waits for updates to be allowed.
	held bool
	// blocked says why it waits for anything else.
	blocked diagnose.Problem
}

// plan has the groups that are to exist, and those that are to go.
type plan struct {
	groups  []*planned
	removed []running.Group
}

// planner has all that a plan rests on. Its backend has its defaults.
type planner struct {
	config   base.Config
	backend  *v1alpha1.KVCacheBackend
	store    running.Store
	hold     base.Hold
	warnings func(metav1.Object) []*corev1.Event
}

func (pl planner) plan() plan {
	var p plan
	for i := range pl.backend.Groups() {
		p.groups = append(p.groups, pl.planGroup(&pl.backend.Groups()[i]))
	}
	for _, g := range pl.store.Groups {
		inSpec := slices.ContainsFunc(pl.backend.Groups(), func(spec v1alpha1.MemberGroup) bool { return spec.Name == g.Name })
		switch {
		case inSpec || !pl.owns(g):
		case pl.hold.Active() && !pl.broken(g) && !pl.sharesDirectory(g):
			kept := &planned{running: g, spec: &v1alpha1.MemberGroup{}, held: true}
			kept.stay()
			p.groups = append(p.groups, kept)
		default:
			p.removed = append(p.removed, g)
		}
	}
	if pl.hold.Active() {
		pl.holdNewGroups(p)
	}
	return p
}

func (pl planner) planGroup(spec *v1alpha1.MemberGroup) *planned {
	g := pl.store.Group(spec.Name)
	p := &planned{running: g, spec: spec}
	// Members that restart anyway take the present template.
	if g.Set != nil && slices.ContainsFunc(g.Pods, func(pod *corev1.Pod) bool { return restartRequested(pl.backend, g.Set, pod) }) {
		g.Records = nil
	}
	p.record = g.Wanted(pl.config, pl.backend, spec)
	switch {
	case !pl.hold.Active():
	case pl.owns(g) && !pl.broken(g) && p.disturbs():
		p.held = true
		p.stay()
		return p
	case g.Set == nil && g.Current != nil && g.Current.Stamp != p.record.Stamp && pl.hadMembers(g):
		p.held, p.record = true, g.Current
	}
	p.set = memberrender.DaemonSet(pl.config, pl.backend, spec, p.record)
	return p
}

func (pl planner) owns(g running.Group) bool {
	return g.Set != nil && metav1.IsControlledBy(g.Set, pl.backend)
}

func (pl planner) hadMembers(g running.Group) bool {
	return len(g.Pods) > 0 || slices.ContainsFunc(pl.backend.Status.Groups, func(s v1alpha1.GroupStatus) bool { return s.Name == g.Name && s.Desired > 0 })
}

// stay leaves the group as it runs.
func (p *planned) stay() {
	p.set, p.record = nil, nil
	if live := p.running.Set; live != nil {
		spec := p.running.Current.Inputs.Group
		spec.NodeSelector, spec.MaxUnavailable = live.Spec.Template.Spec.NodeSelector, p.spec.MaxUnavailable
		p.spec, p.record = &spec, p.running.Current
	}
}

// replaces reports whether the group has members, and is to get a template that none of them has.
func (p *planned) replaces() bool {
	return p.set != nil && len(p.running.Pods) > 0 &&
		!slices.ContainsFunc(p.running.Records, func(record *memberrender.Record) bool { return record.Stamp == p.record.Stamp })
}

// records returns those of what runs, and of what is about to.
func (p plan) records(store running.Store) []running.Stored {
	var records []running.Stored
	for _, g := range store.Groups {
		for _, record := range g.Records {
			records = append(records, running.Stored{Member: record})
		}
	}
	for _, g := range p.groups {
		if g.record != nil {
			records = append(records, running.Stored{Member: g.record})
		}
	}
	return records
}
