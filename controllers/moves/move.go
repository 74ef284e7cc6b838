package moves

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/objects"
	"github.com/kvcache-operator/kvcache-operator/controllers/store/mooncake"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
)

const (
	// stopMargin is the part of a grace period that is left for unmounting.
	stopMargin = 5 * time.Second
	// roomyPercent is how full the remaining members may get without an eviction in sight.
	roomyPercent = 80
)

// move is one member's way out of the store.
type move struct {
	pod, node       string
	began, deadline time.Time
	// progress is the member's last answer. answered is false if it did not give one in this pass.
	progress mooncake.Progress
	answered bool
	// total, roomy and before describe the start. before is zero until the leader has listed the member.
	total  int64
	roomy  bool
	before counts
	// left is how many keys the job last found on the member, or -1.
	left                 int64
	listedAt, progressAt time.Time
	sweeps               bool
	// over means that the outcome has been announced. resumed is when the member was told to mount again.
	over    bool
	resumed time.Time
}

func (p *pass) newMove(m *member) *move {
	return &move{
		pod: m.Name, node: m.Spec.NodeName, began: p.now, deadline: p.now.Add(memberrender.MoveTimeout(&m.ObjectMeta)),
		left: -1, listedAt: p.now, progressAt: p.now,
	}
}

// whyStopped is the cause of a stop that was not ordered. A member keeps to the bound too, and gives up on its mover, by itself.
func (mv *move) whyStopped(now time.Time) string {
	if !now.Before(mv.deadline) {
		return causeLate
	}
	return cmp.Or(mv.progress.Unable, "the member stopped")
}

func (p *pass) step(ctx context.Context, m *member, mv *move) {
	if !p.send(ctx, m, mv, mooncake.Order{Action: mooncake.ActionWait}) {
		return
	}
	givenUp := m.DeletionTimestamp == nil && !p.past.draining.Has(mv.node)
	switch state := mv.progress.State; {
	case state == mooncake.MemberResting && givenUp:
		mv.resumed = p.now
		p.send(ctx, m, mv, mooncake.Order{Action: mooncake.ActionResume})
		fallthrough
	case state == mooncake.MemberResting, state == mooncake.MemberStopping:
		p.finish(ctx, mv, mv.whyStopped(p.now))
		return
	case state == mooncake.MemberMounted && givenUp:
		return
	case mv.over && state == mooncake.MemberMounted:
		// Its container has started again on the drained node.
		progress := mv.progress
		*mv = *p.newMove(m)
		mv.progress, mv.answered = progress, true
	}
	s := p.situation(ctx, m, mv)
	switch v := decide(s); v.action {
	case mooncake.ActionStop:
		p.finish(ctx, mv, v.cause)
		p.send(ctx, m, mv, mooncake.Order{Action: mooncake.ActionStop})
	case mooncake.ActionMove:
		p.send(ctx, m, mv, p.orderToMove(ctx, m, mv, s, v))
	}
}

func (p *pass) send(ctx context.Context, m *member, mv *move, order mooncake.Order) bool {
	progress, err := p.Admin.Order(ctx, m.address(), order)
	if mv.answered = err == nil; mv.answered {
		if progress.MovedKeys != mv.progress.MovedKeys || progress.DroppedKeys != mv.progress.DroppedKeys || progress.Job != mv.progress.Job {
			mv.progressAt = p.now
		}
		mv.progress = progress
	}
	return mv.answered
}

func (p *pass) situation(ctx context.Context, m *member, mv *move) situation {
	if p.listingErr == nil {
		mv.listedAt = p.now
	}
	for _, pod := range append(p.sentinelsOn(mv.node), m.Pod) {
		if pod.DeletionTimestamp != nil {
			allowed := min(pod.DeletionTimestamp.Sub(memberrender.DeletedAt(pod))-stopMargin, memberrender.MoveTimeout(&m.ObjectMeta))
			mv.deadline = slices.MinFunc([]time.Time{mv.deadline, memberrender.DeletedAt(pod).Add(allowed)}, time.Time.Compare)
		}
	}
	s := situation{
		progress: mv.progress, listingErr: p.listingErr, unlistedFor: p.now.Sub(mv.listedAt), stalledFor: p.now.Sub(mv.progressAt),
		tearingDown: p.backend.TearingDown(), late: !p.now.Before(mv.deadline), snapshotsSoon: p.snapshotsSoon(),
	}
	i := slices.IndexFunc(p.segments, func(segment mooncake.Segment) bool { return segment.Name == mv.progress.Segment })
	if i < 0 {
		return s
	}
	s.segment = &p.segments[i]
	s.targets, s.coming = p.targets(m)
	s.coming = s.coming || p.now.Sub(mv.began) < replacePatience && p.replacing()
	s.targets = slices.DeleteFunc(s.targets, func(target mooncake.Target) bool { return target.Segment == s.segment.Name })
	if s.segment.Status == mooncake.SegmentOK {
		p.begin(ctx, mv, s)
	} else if job, err := p.Admin.Job(ctx, p.snapshot.Leader.Address, mv.progress.Job); err == nil {
		if s.job, mv.left = &job, -1; job.Idle() {
			mv.left = job.Blocked
		}
	}
	s.roomy = mv.roomy
	return s
}

// begin notes what the member holds. Once its segment drains, the leader no longer says.
func (p *pass) begin(ctx context.Context, mv *move, s situation) {
	if mv.sweeps = false; mv.progress.MovedKeys > 0 && mv.total > 0 {
		return
	}
	var used, remaining int64
	for _, segment := range p.segments {
		used += segment.UsedBytes
		if slices.ContainsFunc(s.targets, func(target mooncake.Target) bool { return target.Segment == segment.Name }) {
			remaining += segment.SizeBytes
		}
	}
	mv.total, mv.roomy = s.segment.UsedBytes, used <= remaining/100*roomyPercent && len(p.snapshot.Pressed) == 0
	if mv.before.term == 0 {
		mv.before = p.count(ctx)
	}
}

func (p *pass) orderToMove(ctx context.Context, m *member, mv *move, s situation, v verdict) mooncake.Order {
	order := mooncake.Order{
		Action: mooncake.ActionMove, Client: s.segment.Client, Endpoint: s.segment.Endpoint, Job: mv.progress.Job, Targets: s.targets,
		ClientTTLSeconds: base.DefaultClientTTLSeconds, EvictsEarly: p.snapshot.Capacity.Value.EvictsEarly,
	}
	if leader := p.Caches.RunningLeader(p.backend).OfPod(p.snapshot.Leader.Pod); leader != nil {
		order.ClientTTLSeconds = base.ClientTTLSeconds(&leader.Inputs.Leader)
	}
	if v.drain {
		if job, err := p.Admin.Drain(ctx, p.snapshot.Leader.Address, s.segment.Name); err == nil {
			order.Job = job
			p.Store.Poke(p.backend.Name)
		}
	}
	// The tenants' names are secrets. They go only to an address that has just named a segment of this store, and is that segment's.
	if mv.sweeps = mv.sweeps || v.sweep; mv.sweeps && slices.Contains(objects.PodHosts(m.Pod), s.segment.Host()) {
		if order.Sweep = slices.Collect(maps.Keys(p.snapshot.Quotas.Value)); len(order.Sweep) == 0 {
			order.Sweep = []string{v1alpha1.DefaultDomainName}
		}
	}
	return order
}
