package membership

import (
	"context"
	"errors"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/objects"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
	"github.com/kvcache-operator/kvcache-operator/render/running"
)

// ensureRights writes what the members' Pods need before they can be made.
func (h *handler) ensureRights(ctx context.Context, backend *v1alpha1.KVCacheBackend, store running.Store) error {
	if err := h.Children.Ensure(ctx, memberrender.Account(h.Config, backend)); err != nil {
		return err
	}
	// Only a member that reads the Lease has a token.
	if memberrender.ReadsLease(backend) || store.AnyMember((*memberrender.Inputs).ReadsLease) {
		return h.Children.Ensure(ctx, memberrender.RBAC(h.Config, backend)...)
	}
	if slices.ContainsFunc(store.Groups, func(g running.Group) bool { return slices.ContainsFunc(g.Pods, hasToken) }) {
		return nil
	}
	return h.Children.Remove(ctx, backend, memberrender.RBAC(h.Config, backend)...)
}

// tryReplacements leaves each group as it runs whose new Pods would be refused. A new group is tried if it may be a removed one's successor.
func (h *handler) tryReplacements(ctx context.Context, p plan) error {
	var errs []error
	for _, g := range p.groups {
		if g.replaces() || g.set != nil && g.running.Set == nil && len(p.removed) > 0 {
			if err := h.Keeper.TryMembers(ctx, g.set); err != nil {
				errs = append(errs, err)
				g.stay()
			}
		}
	}
	return errors.Join(errs...)
}

// ensureSets carries a plan out, as far as it can be. A group that is refused holds up no other.
func (h *handler) ensureSets(ctx context.Context, backend *v1alpha1.KVCacheBackend, store running.Store, p plan) error {
	errs := []error{h.tryReplacements(ctx, p)}
	if p.awaitDirectories(backend.Name, sync.OnceValue(func() []occupant {
		return occupants(h.Caches.DaemonSets.List(), h.Caches.Pods.List(), h.Clock.Now())
	})) {
		h.queue.AddAfter(backend.Name, directoryRetry)
	}
	changesRunning := func(g *planned) bool {
		return g.set != nil && g.running.Set != nil && h.Children.DaemonSets.Differs(g.set)
	}
	// Either can stop members.
	if slices.ContainsFunc(p.groups, changesRunning) || len(p.removed) > 0 {
		if err := h.Children.ConfirmSpec(ctx, backend); err != nil {
			return err
		}
	}
	if err := h.Keeper.Keep(ctx, backend, base.ComponentMemberRecord, p.records(store)); err != nil {
		return err
	}
	unprotected := false
	for _, g := range p.groups {
		switch {
		case g.set == nil:
		case h.Caches.LacksNetworkPolicy(backend, g.set.Name):
			// The network handler makes the policy, and reports why it cannot.
			unprotected = true
		default:
			errs = append(errs, h.Children.Ensure(ctx, g.set))
		}
	}
	// A renamed group keeps its members until its successor has been accepted.
	if err := errors.Join(errs...); err != nil || unprotected {
		return err
	}
	for _, g := range p.removed {
		errs = append(errs, h.Children.DaemonSets.Remove(ctx, backend, g.Set.Name))
	}
	return errors.Join(errs...)
}

func hasToken(pod *corev1.Pod) bool { return ptr.Deref(pod.Spec.AutomountServiceAccountToken, false) }

// livePods reads a backend's Pods from the API server, to confirm a step that cannot be undone.
func (h *handler) livePods(ctx context.Context, backend string) ([]*corev1.Pod, error) {
	selector := v1alpha1.LabelBackend + "=" + base.BackendLabel(backend)
	list, err := h.Kube.CoreV1().Pods(h.Config.StoreNamespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, err
	}
	return objects.Pointers(list.Items), nil
}

// liveBackend reads a backend again, and returns nil if it has gone.
func (h *handler) liveBackend(ctx context.Context, cached *v1alpha1.KVCacheBackend) (*v1alpha1.KVCacheBackend, error) {
	live, err := h.Client.KVCacheV1alpha1().KVCacheBackends().Get(ctx, cached.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err), err == nil && live.UID != cached.UID:
		return nil, nil
	case err != nil:
		return nil, err
	}
	return live.Defaulted(), nil
}
