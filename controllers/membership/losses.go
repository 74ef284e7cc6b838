package membership

import (
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/leadership"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/objects"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
)

const eventMemberLost = "MemberLost"

// Why a member's segment went. They are the cause label of the losses metric.
const (
	lossRollout     = "Rollout"
	lossPodDeleted  = "PodDeleted"
	lossOOMKilled   = "OOMKilled"
	lossExited      = "Exited"
	lossUnreachable = "Unreachable"
	lossUnknown     = "Unknown"
)

func newLossCounter(registry prometheus.Registerer) *prometheus.CounterVec {
	return promauto.With(registry).NewCounterVec(prometheus.CounterOpts{
		Name: "kvcache_operator_member_losses_total",
		Help: "Segments that left a serving leader without a move, by cause. Each loses the keys in one member's memory.",
	}, []string{"backend", "cause"})
}

// segmentHistory has the segments of the last listing, by id.
type segmentHistory struct {
	term     uint64
	segments map[string]mountedSegment
	// gone have left it, and their cause is not yet known.
	gone []mountedSegment
}

// mountedSegment is what was known of a segment's member while it was listed. pod is empty if none explains it.
type mountedSegment struct {
	name     string
	pod      types.UID
	restarts int32
	outdated bool
	// moves means that a stop in good order is the moves handler's to tell.
	moves, drained bool
	// missed is when it was first not listed.
	missed time.Time
}

type lostSegment struct{ name, cause string }

// lostSegments returns each loss once, as soon as its cause is known.
func (a *assessment) lostSegments(history *segmentHistory) (lost []lostSegment) {
	a.followListing(history)
	history.gone = slices.DeleteFunc(history.gone, func(segment mountedSegment) bool {
		cause := a.causeOf(segment)
		// The leader may drop a member before the news of its Pod's deletion or exit arrives.
		if cause == lossUnreachable && !a.reached(segment.missed.Add(leadership.ExitReportTimeout)) {
			return false
		}
		if told := segment.moves && (cause == lossRollout || cause == lossPodDeleted) || segment.drained && cause == lossUnreachable; !told {
			lost = append(lost, lostSegment{segment.name, cause})
		}
		return true
	})
	return lost
}

// followListing notes the segments that have left the listing of one leader. A new leader's loss is the leader handler's to tell.
func (a *assessment) followListing(history *segmentHistory) {
	listing := a.snapshot.Segments
	if !listing.Fresh() {
		return
	}
	before := history.segments
	if history.term != listing.Term {
		before = nil
	}
	history.term, history.segments = listing.Term, make(map[string]mountedSegment, len(listing.Value))
	for _, segment := range listing.Value {
		mounted, known := before[segment.ID]
		if m := a.owners[segment.Name]; m != nil && (mounted.pod == "" || mounted.pod == m.pod.UID) {
			if mounted.pod == "" {
				mounted = mountedSegment{name: m.pod.Name + onNode(m.pod), pod: m.pod.UID, restarts: m.container.RestartCount}
			}
			mounted.outdated = memberrender.StampOf(m.pod.Annotations) != m.group.stamp()
			mounted.moves, mounted.drained = memberrender.MoveTimeout(&m.pod.ObjectMeta) > 0, memberrender.Drained(a.backend, m.pod)
		} else if !known {
			mounted.name = segment.Name
		}
		history.segments[segment.ID] = mounted
	}
	for id, segment := range before {
		if _, listed := history.segments[id]; !listed {
			segment.missed = a.now
			history.gone = append(history.gone, segment)
		}
	}
}

func (a *assessment) causeOf(segment mountedSegment) string {
	i := slices.IndexFunc(a.pods, func(pod *corev1.Pod) bool { return pod.UID == segment.pod && pod.DeletionTimestamp == nil })
	switch {
	case segment.pod == "":
		return lossUnknown
	case i < 0 && segment.outdated:
		return lossRollout
	case i < 0:
		return lossPodDeleted
	}
	container := memberContainer(a.pods[i])
	exit := objects.LastExit(container)
	switch {
	case exit == nil, container.State.Running != nil && container.RestartCount == segment.restarts:
		return lossUnreachable
	case exit.Reason == "OOMKilled":
		return lossOOMKilled
	}
	return lossExited
}

func (h *handler) announceLosses(a *assessment) {
	for _, lost := range a.lostSegments(&h.historyOf(a.backend).segments) {
		h.losses.WithLabelValues(a.backend.Name, lost.cause).Inc()
		// A rollout has its MemberRestarted.
		if lost.cause != lossRollout {
			h.Events.Eventf(a.backend, corev1.EventTypeWarning, eventMemberLost, "%s: the leader has dropped member %s, and the keys in its memory", lost.cause, lost.name)
		}
	}
}
