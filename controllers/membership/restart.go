package membership

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/render/base"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
)

const (
	eventMemberRestarted = "MemberRestarted"
	// listingWait gives a poked store time to answer. No event follows if its answer is the same.
	listingWait = 500 * time.Millisecond
)

// restartOutdated deletes the next wave of outdated members, and their DaemonSets replace them.
func (h *handler) restartOutdated(ctx context.Context, cached *assessment) error {
	next := cached.nextWave()
	if len(next.restart) > 0 {
		confirmed, err := h.confirm(ctx, cached.observation)
		if err != nil {
			return fmt.Errorf("confirming a restart of members: %w", err)
		}
		next = confirmed.nextWave()
	}
	if next.needsListing {
		h.Store.Poke(cached.backend.Name)
		h.queue.AddAfter(cached.backend.Name, listingWait)
	}
	for _, m := range next.restart {
		if err := h.Children.Pods.Delete(ctx, m.pod); err != nil {
			return err
		}
		h.Events.Event(cached.backend, corev1.EventTypeNormal, eventMemberRestarted, restartMessage(m))
	}
	return nil
}

// confirm assesses the members again from live reads. A changed spec yields an empty assessment, and
// brings a pass of its own.
func (h *handler) confirm(ctx context.Context, o observation) (*assessment, error) {
	backend, err := h.liveBackend(ctx, o.backend)
	if err != nil || backend == nil || backend.Generation != o.backend.Generation {
		return &assessment{}, err
	}
	o.backend, o.sets = backend, nil
	for _, p := range o.planned {
		set, found, err := h.Children.DaemonSets.Live(ctx, base.MemberName(backend.Name, p.spec.Name))
		if err != nil {
			return nil, err
		}
		if found {
			o.sets = append(o.sets, set)
		}
	}
	if o.pods, err = h.livePods(ctx, backend.Name); err != nil {
		return nil, err
	}
	o.snapshot, _ = h.Store.SnapshotOf(backend)
	o.now = h.Clock.Now()
	return assess(o), nil
}

func restartMessage(m *member) string {
	cause := "its ServiceAccount was replaced, which voids its token"
	if m.requested {
		cause = "kubectl rollout restart asked for it"
	} else if changes := memberrender.Changes(m.group.stamp(), memberrender.StampOf(m.pod.Annotations)); len(changes) > 0 {
		cause = fmt.Sprintf("the %s of group %s changed", strings.Join(changes, " and "), m.group.spec.Name)
	}
	loss := "it had no memory mounted"
	if m.listed && m.running() {
		loss = "the keys in its memory are lost"
		if memberrender.MoveTimeout(&m.pod.ObjectMeta) > 0 {
			loss = "it first moves its keys to any other member"
		}
	}
	return fmt.Sprintf("Restarting %s%s because %s; %s", m.pod.Name, onNode(m.pod), cause, loss)
}

func onNode(pod *corev1.Pod) string {
	if pod.Spec.NodeName == "" {
		return ""
	}
	return " on node " + pod.Spec.NodeName
}
