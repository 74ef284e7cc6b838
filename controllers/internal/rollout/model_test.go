package rollout

import (
	"fmt"
	"math"
	"slices"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// This file models the Deployment and ReplicaSet controllers and the kubelet. Each method is one step
// of one of them, so that a test can interleave them at will.

type template struct {
	mode     v1alpha1.ElectionBackend
	revision int
}

// brokenRevision is a template whose master never starts.
const brokenRevision = 2

type deploymentSpec struct {
	template       template
	replicas       int32
	recreate       bool
	maxUnavailable int32
}

type deployment struct {
	deploymentSpec
	uid, generation, observed int
}

type replicaSet struct {
	id, owner            int
	template             template
	replicas             int32
	desired              int32 // The Deployment's count when this set was last scaled.
	pods, available      int32
	generation, observed int
}

type pod struct {
	id, owner                   int
	template                    template
	running, ready, terminating bool
}

type cluster struct {
	deployment deployment // Its uid is 0 if there is none.
	seen       deployment // The Deployment controller's cached copy.
	sets       []replicaSet
	pods       []pod
	holder     int
	rights     bool
	lastID     int
	elections  int
}

func (c *cluster) clone() cluster {
	copied := *c
	copied.sets, copied.pods = slices.Clone(c.sets), slices.Clone(c.pods)
	return copied
}

func (c *cluster) id() int { c.lastID++; return c.lastID }

func (c *cluster) apply(spec deploymentSpec) {
	if c.deployment.uid == 0 {
		c.deployment = deployment{uid: c.id()}
	}
	if c.deployment.deploymentSpec != spec {
		c.deployment.deploymentSpec = spec
		c.deployment.generation++
	}
}

func (c *cluster) deleteDeployment() { c.deployment, c.seen = deployment{}, deployment{} }

func (c *cluster) refreshControllerCache() { c.seen = c.deployment }

func (c *cluster) syncDeployment() {
	if c.seen.uid == 0 {
		return
	}
	active := c.ownedSets(func(set *replicaSet) bool { return set.replicas > 0 })
	switch {
	case slices.ContainsFunc(active, func(set *replicaSet) bool { return set.desired != c.seen.replicas }):
		c.rescale(active)
	case c.seen.recreate:
		c.recreate()
	default:
		c.rollingUpdate()
	}
	if c.seen.generation == c.deployment.generation {
		c.deployment.observed = c.seen.generation
	}
}

func (c *cluster) ownedSets(matches func(*replicaSet) bool) (sets []*replicaSet) {
	for i := range c.sets {
		if set := &c.sets[i]; set.owner == c.seen.uid && matches(set) {
			sets = append(sets, set)
		}
	}
	return sets
}

func (c *cluster) oldSets() []*replicaSet {
	return c.ownedSets(func(set *replicaSet) bool { return set.template != c.seen.template })
}

func (c *cluster) newSet() *replicaSet {
	if sets := c.ownedSets(func(set *replicaSet) bool { return set.template == c.seen.template }); len(sets) > 0 {
		return sets[0]
	}
	c.sets = append(c.sets, replicaSet{id: c.id(), owner: c.seen.uid, template: c.seen.template, generation: 1})
	return &c.sets[len(c.sets)-1]
}

func (c *cluster) scale(set *replicaSet, replicas int32) {
	if set.replicas != replicas {
		set.generation++
	}
	set.replicas, set.desired = replicas, c.seen.replicas
}

func total(sets []*replicaSet) (replicas int32) {
	for _, set := range sets {
		replicas += set.replicas
	}
	return replicas
}

// rescale handles a changed count, which comes before any look at the template. Like the real
// controller, it makes no progress on one set of the right size, or on several under Recreate.
func (c *cluster) rescale(active []*replicaSet) {
	if len(active) == 1 {
		if active[0].replicas != c.seen.replicas {
			c.scale(active[0], c.seen.replicas)
		}
		return
	}
	if c.seen.recreate {
		return
	}
	allowed, before := c.seen.replicas+min(c.seen.replicas, 1), total(active)
	slices.SortStableFunc(active, func(a, b *replicaSet) int { return int(b.replicas - a.replicas) })
	for _, set := range active {
		c.scale(set, int32(math.Round(float64(set.replicas*allowed)/float64(before))))
	}
	c.scale(active[0], max(0, active[0].replicas+allowed-total(active)))
}

func (c *cluster) recreate() {
	waiting := false
	for _, set := range c.oldSets() {
		waiting = waiting || set.replicas > 0 || set.pods > 0 || slices.ContainsFunc(c.pods, func(p pod) bool { return p.owner == set.id })
		c.scale(set, 0)
	}
	if !waiting {
		c.scale(c.newSet(), c.seen.replicas)
	}
}

func (c *cluster) rollingUpdate() {
	latest := c.newSet()
	old := c.oldSets()
	room := max(0, c.seen.replicas+1-total(old)-latest.replicas)
	if size := min(c.seen.replicas, latest.replicas+room); size != latest.replicas {
		c.scale(latest, size)
		return
	}
	minAvailable := c.seen.replicas - c.seen.maxUnavailable
	budget := total(old) + latest.available - minAvailable
	if budget <= 0 {
		return
	}
	spare := latest.available - minAvailable
	for _, set := range old {
		unhealthy := max(0, min(budget, set.replicas-set.available))
		c.scale(set, set.replicas-unhealthy)
		budget -= unhealthy
		spare += set.available
	}
	for _, set := range old {
		healthy := max(0, min(spare, set.replicas))
		c.scale(set, set.replicas-healthy)
		spare -= healthy
	}
}

// syncReplicaSet reports the Pods that it found, not those that it leaves, as the real controller does.
func (c *cluster) syncReplicaSet(index int) {
	set := &c.sets[index]
	var active []*pod
	set.available = 0
	for i := len(c.pods) - 1; i >= 0; i-- {
		if p := &c.pods[i]; p.owner == set.id && !p.terminating {
			active = append(active, p)
			set.available += rank(p) / 2
		}
	}
	set.pods, set.observed = int32(len(active)), set.generation
	slices.SortStableFunc(active, func(a, b *pod) int { return int(rank(a) - rank(b)) })
	for _, p := range active[:max(0, set.pods-set.replicas)] {
		p.terminating = true
	}
	for range set.replicas - set.pods {
		c.pods = append(c.pods, pod{id: c.id(), owner: set.id, template: set.template})
	}
}

// rank orders Pods for removal, lowest first.
func rank(p *pod) int32 {
	switch {
	case p.ready:
		return 2
	case p.running:
		return 1
	}
	return 0
}

func (c *cluster) collectGarbage() {
	c.sets = slices.DeleteFunc(c.sets, func(set replicaSet) bool { return set.owner != c.deployment.uid })
	for i := range c.pods {
		if !slices.ContainsFunc(c.sets, func(set replicaSet) bool { return set.id == c.pods[i].owner }) {
			c.pods[i].terminating = true
		}
	}
}

// advancePod takes a Pod one step along: start, win, turn Ready, or go.
func (c *cluster) advancePod(index int) {
	switch p := &c.pods[index]; {
	case p.terminating:
		if c.holder == p.id {
			c.holder = 0
		}
		c.pods = slices.Delete(c.pods, index, index+1)
	case !p.running:
		p.running = p.template.revision != brokenRevision
	case elects(p.template.mode) && c.holder == 0:
		c.holder = p.id
		c.elections++
	default:
		p.ready = !elects(p.template.mode) || c.holder == p.id
	}
}

// depose frees the Lease. The holder stays Ready until its next step.
func (c *cluster) depose() { c.holder = 0 }

func (c *cluster) String() string {
	return fmt.Sprintf("deployment %+v\nsets %+v\npods %+v\nholder %d, rights %t", c.deployment, c.sets, c.pods, c.holder, c.rights)
}
