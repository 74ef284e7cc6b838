package membership

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/render/base"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
	"github.com/kvcache-operator/kvcache-operator/render/running"
)

const (
	// maxListingAge is how old a listing may be when a ready member is deleted on its word.
	maxListingAge = 5 * time.Second
	// segmentExpiryTimeout covers the leader's default -client_ttl of 10 s. It does not follow a longer
	// one, under which a crash loop could hold up its own correction for ever.
	segmentExpiryTimeout = 15 * time.Second
)

// wave is the next step of a rollout.
type wave struct {
	restart []*member
	// needsListing is set if a newer listing is all that further restarts wait for.
	needsListing bool
}

// nextWave picks the outdated members to restart now. One that is down needs no budget, since it
// holds nothing. One that is up goes only under a settled leader, and within its group's budget
// unless it cannot mount.
func (a *assessment) nextWave() wave {
	var down, up []*member
	for _, g := range a.groups {
		// A Pod deleted any earlier could come back with the old template.
		if !g.observed() {
			continue
		}
		budget := running.WaveSize(g.spec, g.desired()) - a.unavailable(g)
		for _, m := range g.members {
			switch {
			case !m.outdated(), a.awaitsExpiry(m):
			case !m.running(), !m.listed && (!m.ready() || a.snapshot.Segments.Unsupported()):
				down = append(down, m)
			case a.stranded(m), !m.ready():
				up = append(up, m)
			case m.mounted() && budget > 0 && (m.lostToken || !a.hold.Active()):
				up = append(up, m)
				budget--
			}
		}
	}
	if len(up) == 0 || a.leaderHold() != "" {
		return wave{restart: down}
	}
	if a.now.Sub(a.listedAt()) > maxListingAge {
		return wave{restart: down, needsListing: true}
	}
	return wave{restart: append(down, up...)}
}

// awaitsExpiry reports whether the leader may still send clients to a process of the member that has
// died. While the Pod exists they are refused at once. Without it, each blocks for a minute.
func (a *assessment) awaitsExpiry(m *member) bool {
	death := m.death()
	return death != nil && (m.listed || a.snapshot.Segments.Unsupported()) && !a.reached(death.FinishedAt.Add(segmentExpiryTimeout))
}

// unavailable counts the nodes that should have a mounted member and do not. A Pod that has outlived
// its grace period is on a node that stopped answering, and must not hold up a rollout for ever.
func (a *assessment) unavailable(g *group) int {
	absent := g.desired() - g.count((*member).mounted)
	present := g.count(func(m *member) bool {
		return !m.mounted() && (!m.leaving() || m.listed && !a.reached(m.pod.DeletionTimestamp.Time) || !a.reached(memberrender.StopsBy(m.pod)))
	})
	return max(absent, present)
}

// leaderHold says why no member that is up may be restarted now, or returns "". Waiting for the
// leader's own rollout keeps a mistyped spec.image from reaching any member.
func (a *assessment) leaderHold() string {
	leader := a.snapshot.Leader
	serves := leader != nil && slices.ContainsFunc(a.pods, func(pod *corev1.Pod) bool {
		return pod.UID == leader.UID && pod.DeletionTimestamp == nil
	})
	switch {
	case !serves:
		return "a leader to serve"
	case !a.leaderUpdated():
		return "the leader's rollout"
	case !a.snapshot.Segments.Fresh() && !a.snapshot.Segments.Unsupported():
		return "the leader to list its segments"
	case slices.ContainsFunc(a.groups, func(g *group) bool { return slices.ContainsFunc(g.drained, func(m *member) bool { return m.listed }) }):
		return "the members of a drained node to move their keys"
	}
	return ""
}

// leaderUpdated goes by the serving leader alone. A standby that cannot start says nothing against a template that this one runs.
func (a *assessment) leaderUpdated() bool {
	serving := a.store.OfPod(a.snapshot.Leader.Pod)
	return serving != nil && base.Choose(a.config, a.backend.Name, leaderrender.InputsOf(a.config, a.backend), serving).Stamp == serving.Stamp
}

func (a *assessment) listedAt() time.Time {
	if a.snapshot.Segments.Unsupported() {
		return a.snapshot.Taken
	}
	return a.snapshot.Segments.At
}
