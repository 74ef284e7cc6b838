package moves

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/children"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/objects"
	"github.com/kvcache-operator/kvcache-operator/controllers/store/mooncake"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
)

const (
	eventSentinelRefused = "SentinelRefused"
	// sentinelRetry paces the tries of one that admission or the kubelet has refused.
	sentinelRetry = time.Minute
)

func (p *pass) sentinelsOn(node string) []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(p.sentinels), func(pod *corev1.Pod) bool { return pod.Spec.NodeName != node || !p.drained.Has(node) })
}

// watchedBy returns nil if the sentinel's member has gone, or has another address.
func (p *pass) watchedBy(sentinel *corev1.Pod) *member {
	for _, m := range p.members {
		if metav1.IsControlledBy(sentinel, m) && sentinel.Name == memberrender.SentinelName(p.backend.Name, m.Pod) {
			return m
		}
	}
	return nil
}

// keepSentinels gives one to each member that could move its keys. A sole member has nowhere to move them, and keeps them to the last.
func (p *pass) keepSentinels(ctx context.Context) error {
	var errs []error
	watched := map[*member]bool{}
	for _, sentinel := range p.sentinels {
		m := p.watchedBy(sentinel)
		if watched[m] = true; p.spent(sentinel, m) {
			errs = append(errs, p.removeAtOnce(ctx, sentinel))
		}
	}
	for _, m := range p.members {
		if watched[m] || len(p.members) == 1 || !m.moves() || p.leaves(m) || !m.running() || !objects.PodReady(m.Pod) || p.backend.TearingDown() {
			continue
		}
		_, err := p.Children.Pods.Create(ctx, memberrender.Sentinel(p.Config, p.backend, m.Pod, *m.inputs))
		if children.Fault(err) != "" {
			p.Events.Eventf(p.backend, corev1.EventTypeWarning, eventSentinelRefused, "A drain will not wait for the members to move their keys: %v", err)
			p.queue.AddAfter(p.backend.Name, sentinelRetry)
			break
		}
		if !apierrors.IsAlreadyExists(err) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// spent reports whether a sentinel has no drain to hold up, and will have none.
func (p *pass) spent(sentinel *corev1.Pod, m *member) bool {
	switch {
	case m == nil:
		// Any other Pod with these labels is not the operator's.
		owner := metav1.GetControllerOfNoCopy(sentinel)
		return owner != nil && owner.Kind == "Pod"
	case sentinel.DeletionTimestamp != nil:
		mv := p.past.moves[m.UID]
		return !p.drained.Has(m.Spec.NodeName) || !m.running() || mv != nil && mv.progress.State == mooncake.MemberResting
	case base.PodFinished(sentinel):
		p.queue.AddAfter(p.backend.Name, sentinelRetry)
		return p.now.Sub(sentinel.CreationTimestamp.Time) > sentinelRetry
	}
	return false
}

// removeAtOnce needs no grace period, since a sentinel holds nothing. It would otherwise wait for its member.
func (p *pass) removeAtOnce(ctx context.Context, sentinel *corev1.Pod) error {
	options := metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(sentinel.UID))}
	if err := p.Kube.CoreV1().Pods(sentinel.Namespace).Delete(ctx, sentinel.Name, options); !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
		return err
	}
	return nil
}
