package membership

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

const (
	// maxListingAge is how old a listing may be when a ready member is deleted on its word.
	maxListingAge = 5 * time.Second
	// expiryPatience covers the leader's default -client_ttl of 10 s. It does not follow a longer
	// one, under which a crash loop could hold up its own correction for ever.
	expiryPatience = 15 * time.Second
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
func (f *fleet) nextWave() wave {
	var down, up []*member
	for _, g := range f.groups {
		// A Pod deleted any earlier could come back with the old template.
		if !g.observed() {
			continue
		}
		budget := g.maxUnavailable() - f.unavailable(g)
		for _, m := range g.members {
			switch {
			case !m.outdated(), f.awaitsExpiry(m):
			case !m.running(), !m.listed && (!m.ready() || f.snapshot.Segments.Unsupported()):
				down = append(down, m)
			case f.stranded(m), !m.ready():
				up = append(up, m)
			case m.mounted() && budget > 0 && (m.lostToken || !f.hold.Active()):
				up = append(up, m)
				budget--
			}
		}
	}
	if len(up) == 0 || f.leaderHold() != "" {
		return wave{restart: down}
	}
	if f.now.Sub(f.listedAt()) > maxListingAge {
		return wave{restart: down, needsListing: true}
	}
	return wave{restart: append(down, up...)}
}

// awaitsExpiry reports whether the leader may still send clients to a process of the member that has
// died. While the Pod exists they are refused at once. Without it, each blocks for a minute.
func (f *fleet) awaitsExpiry(m *member) bool {
	death := m.death()
	return death != nil && (m.listed || f.snapshot.Segments.Unsupported()) && !f.reached(death.FinishedAt.Add(expiryPatience))
}

func (g *group) maxUnavailable() int {
	limit, err := intstr.GetScaledValueFromIntOrPercent(g.spec.MaxUnavailable, g.desired(), false)
	if err != nil {
		return 1
	}
	return max(limit, 1)
}

// unavailable counts the nodes that should have a mounted member and do not. A Pod that has outlived
// its grace period is on a node that stopped answering, and must not hold up a rollout for ever.
func (f *fleet) unavailable(g *group) int {
	absent := g.desired() - g.count((*member).mounted)
	present := g.count(func(m *member) bool {
		return !m.mounted() && (!m.leaving() || !f.reached(m.pod.DeletionTimestamp.Time))
	})
	return max(absent, present)
}

// leaderHold says why no member that is up may be restarted now, or returns "". Waiting for the
// leader's own rollout keeps a mistyped spec.image from reaching any member.
func (f *fleet) leaderHold() string {
	leader := f.snapshot.Leader
	serves := leader != nil && slices.ContainsFunc(f.pods, func(pod *corev1.Pod) bool {
		return pod.UID == leader.UID && pod.DeletionTimestamp == nil
	})
	rollout := f.previous(v1alpha1.ConditionRolloutComplete)
	// A standby that cannot start says nothing against a template that the serving leader runs.
	leaderUpdated := rollout.Status == metav1.ConditionTrue || f.backend.Status.Leader != nil && f.backend.Status.Leader.Updated
	switch {
	case !serves:
		return "a leader to serve"
	case !leaderUpdated || rollout.ObservedGeneration != f.backend.Generation:
		return "the leader's rollout"
	case !f.snapshot.Segments.Fresh() && !f.snapshot.Segments.Unsupported():
		return "the leader to list its segments"
	}
	return ""
}

func (f *fleet) listedAt() time.Time {
	if f.snapshot.Segments.Unsupported() {
		return f.snapshot.Taken
	}
	return f.snapshot.Segments.At
}
