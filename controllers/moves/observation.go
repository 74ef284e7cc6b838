package moves

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/objects"
	"github.com/kvcache-operator/kvcache-operator/controllers/store"
	"github.com/kvcache-operator/kvcache-operator/controllers/store/mooncake"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
)

const (
	// startPatience is how long a new member counts as about to mount.
	startPatience = time.Minute
	// podPatience is how long a new DaemonSet counts as about to have Pods.
	podPatience = 5 * time.Second
	// replacePatience is how long a move waits for the Pod that will replace a member that has left.
	replacePatience = 15 * time.Second
)

// pass is one look at a backend.
type pass struct {
	*handler
	backend *v1alpha1.KVCacheBackend
	past    *history
	now     time.Time

	members   []*member
	sentinels []*corev1.Pod
	// drained becomes status.drainedNodes.
	drained sets.Set[string]
	// newGroup means that a DaemonSet may have Pods to come.
	newGroup bool
	// desired is how many members the DaemonSets are to have.
	desired int

	// These are read only while a member is leaving. The listing is this pass's own.
	snapshot   store.Snapshot
	segments   []mooncake.Segment
	listingErr error
}

type member struct {
	*corev1.Pod
	inputs   *memberrender.Inputs
	outdated bool
}

func (m *member) moves() bool { return memberrender.MoveTimeout(&m.ObjectMeta) > 0 }

func (m *member) running() bool {
	return m.Status.PodIP != "" && objects.ContainerStatus(m.Status.ContainerStatuses, memberrender.Container).State.Running != nil
}

func (m *member) address() string { return base.HostPort(m.Status.PodIP, int(m.inputs.Group.Port)) }

func (h *handler) observe(backend *v1alpha1.KVCacheBackend, past *history) *pass {
	p := &pass{
		handler: h, backend: backend, past: past, now: h.Clock.Now(),
		sentinels: h.Caches.PodsOf(backend.Name, base.ComponentSentinel), drained: sets.New(backend.Status.DrainedNodes...),
	}
	for _, group := range h.Caches.Running(backend).Groups {
		if set := group.Set; set != nil {
			p.newGroup = p.newGroup || p.now.Sub(set.CreationTimestamp.Time) < podPatience
			p.desired += int(set.Status.DesiredNumberScheduled)
		}
		for _, pod := range group.Pods {
			if record := cmp.Or(group.RecordOf(pod), group.Current); record != nil {
				p.members = append(p.members, &member{pod, &record.Inputs, record != group.Current})
			}
		}
	}
	return p
}

func (p *pass) leaves(m *member) bool {
	return m.DeletionTimestamp != nil || m.moves() && p.drained.Has(m.Spec.NodeName)
}

func (p *pass) readLeader(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	p.snapshot, _ = p.Store.SnapshotOf(p.backend)
	if p.listingErr = mooncake.ErrNotServing; p.snapshot.Leader != nil {
		p.segments, p.listingErr = p.Admin.Segments(ctx, p.snapshot.Leader.Address)
	}
}

// The ranks of targets.
const (
	rankStays = iota
	rankLeavesLater
)

// targets returns the segments that may take a member's keys, and whether more are about to mount.
func (p *pass) targets(source *member) (targets []mooncake.Target, coming bool) {
	at := map[string][]*member{}
	for _, m := range p.members {
		for _, host := range objects.PodHosts(m.Pod) {
			at[host] = append(at[host], m)
		}
	}
	listed := sets.New[string]()
	for _, segment := range p.segments {
		listed.Insert(segment.Host())
		// On the host network an address can have several members, and a segment does not say which is its own.
		i := slices.IndexFunc(at[segment.Host()], func(m *member) bool {
			return !p.leaves(m) && m.running() && m.inputs.Protocol() == source.inputs.Protocol() && memberrender.CanMove(m.inputs.Image)
		})
		if i < 0 || segment.Status != mooncake.SegmentOK {
			continue
		}
		target := mooncake.Target{Segment: segment.Name, Free: segment.SizeBytes - segment.UsedBytes, Rank: rankStays}
		if m := at[segment.Host()][i]; m.outdated || p.past.draining.Has(m.Spec.NodeName) {
			target.Rank = rankLeavesLater
		}
		targets = append(targets, target)
	}
	return targets, p.newGroup || slices.ContainsFunc(p.members, func(m *member) bool {
		return !p.leaves(m) && !listed.HasAny(objects.PodHosts(m.Pod)...) && p.now.Sub(m.CreationTimestamp.Time) < startPatience
	})
}

// replacing reports whether a member has left the store, and the Pod that takes its place is not there yet.
func (p *pass) replacing() bool {
	holding, present := sets.New[string](), 0
	for _, segment := range p.segments {
		if segment.Status != mooncake.SegmentDrained {
			holding.Insert(segment.Host())
		}
	}
	for _, m := range p.members {
		if m.DeletionTimestamp == nil || holding.HasAny(objects.PodHosts(m.Pod)...) {
			present++
		}
	}
	return present < p.desired
}

// snapshotsSoon reports whether the serving leader is about to hand over by a snapshot, which fails for a while after a member has left.
func (p *pass) snapshotsSoon() bool {
	if p.snapshot.Leader == nil {
		return false
	}
	pod, found := p.Caches.Pods.Get(p.snapshot.Leader.Pod)
	lease, _ := p.Caches.Leases.Get(base.LeaderName(p.backend.Name))
	return found && pod.DeletionTimestamp != nil && leaderrender.KeepsCache(pod.Labels) && !leaderrender.KeepsLog(lease)
}
