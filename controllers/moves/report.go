package moves

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/status"
	"github.com/kvcache-operator/kvcache-operator/controllers/store/mooncake"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

const (
	eventKeysMoved   = "KeysMoved"
	eventKeysDropped = "KeysDropped"
	// showPeriod keeps a move from writing status at each step.
	showPeriod = 2 * time.Second
)

func newKeyCounter(registry prometheus.Registerer) *prometheus.CounterVec {
	return promauto.With(registry).NewCounterVec(prometheus.CounterOpts{
		Name: "kvcache_operator_member_keys_total",
		Help: "Keys of members that stopped in good order, by result: moved or dropped. evicted counts what the leader gave up anywhere during their moves.",
	}, []string{"backend", "result"})
}

// counts are a leader's totals. term is zero if they could not be read.
type counts struct {
	term uint64
	mooncake.Metrics
}

func (p *pass) count(ctx context.Context) counts {
	if leader := p.snapshot.Leader; leader != nil {
		if metrics, err := p.Admin.Metrics(ctx, leader.Address); err == nil {
			metrics.Pressure = nil
			return counts{leader.Term, metrics}
		}
	}
	return counts{}
}

// outcome is what became of a member's keys. estimated means that dropped comes of their bytes, as nothing had counted them.
type outcome struct {
	dropped, evicted int64
	estimated        bool
}

func (mv *move) outcome(cause string, after counts) (o outcome) {
	before, progress := mv.before, mv.progress
	switch o.dropped = progress.DroppedKeys; {
	case cause == "":
	case mv.left >= 0:
		o.dropped += mv.left
	case before.Capacity.UsedBytes > 0:
		share := float64(max(mv.total-progress.MovedBytes, 0)) / float64(before.Capacity.UsedBytes)
		o.dropped, o.estimated = max(o.dropped, int64(share*float64(before.Capacity.Keys)+0.5)), share < 1
	}
	if before.term != 0 && before.term == after.term {
		o.evicted = max(before.Capacity.Keys+after.Writes.Completed-before.Writes.Completed-after.Capacity.Keys, 0)
	}
	return o
}

// finish announces a move's outcome, once. A member that held nothing needs no word.
func (p *pass) finish(ctx context.Context, mv *move, cause string) {
	said := mv.over
	if mv.over = true; said || p.backend.TearingDown() || mv.total == 0 && mv.progress.MovedKeys == 0 {
		return
	}
	o := mv.outcome(cause, p.count(ctx))
	for result, keys := range map[string]int64{"moved": mv.progress.MovedKeys, "dropped": o.dropped, "evicted": o.evicted} {
		p.keys.WithLabelValues(p.backend.Name, result).Add(float64(keys))
	}
	kind, reason := corev1.EventTypeNormal, eventKeysMoved
	message := fmt.Sprintf("Member %s on node %s moved %d keys (%s) to the others", mv.pod, mv.node, mv.progress.MovedKeys, v1alpha1.SizeText(mv.progress.MovedBytes))
	if o.dropped > 0 {
		kind, reason = corev1.EventTypeWarning, eventKeysDropped
		message += fmt.Sprintf(", and dropped %s%d because %s", map[bool]string{true: "about "}[o.estimated], o.dropped, cmp.Or(cause, "the members or their quotas had no room"))
	}
	if o.evicted > 0 {
		message += fmt.Sprintf("; the leader evicted %d keys meanwhile", o.evicted)
	}
	p.Events.Event(p.backend, kind, reason, message)
}

func (p *pass) publish(ctx context.Context) error {
	report := v1alpha1.BackendStatus{DrainedNodes: sets.List(p.drained)}
	for _, mv := range p.past.moves {
		if !mv.over && mv.progress.State == mooncake.MemberMoving && mv.total+mv.progress.MovedBytes > 0 {
			report.Moves = append(report.Moves, v1alpha1.MoveStatus{
				Pod: mv.pod, NodeName: mv.node, Total: v1alpha1.Size(max(mv.total, mv.progress.MovedBytes)), Moved: v1alpha1.Size(mv.progress.MovedBytes),
				MovedKeys: mv.progress.MovedKeys, DroppedKeys: mv.progress.DroppedKeys, Deadline: metav1.NewTime(mv.deadline).Rfc3339Copy(),
			})
		}
	}
	slices.SortFunc(report.Moves, func(a, b v1alpha1.MoveStatus) int { return cmp.Compare(a.Pod, b.Pod) })
	report.Moves = report.Moves[:min(len(report.Moves), v1alpha1.MaxListedMoves)]
	if shown := p.backend.Status.Moves; len(shown) == len(report.Moves) && p.now.Sub(p.past.shownAt) < showPeriod {
		report.Moves = shown
	} else {
		p.past.shownAt = p.now
	}
	return p.Status.Backend(ctx, status.Moves, p.backend, report)
}
