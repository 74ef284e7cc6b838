package membership

import (
	"context"
	"errors"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/objects"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
)

// revisionsInUse collects what the DaemonSets were rendered as, and the Pods that are not on their way out.
func revisionsInUse(sets []*appsv1.DaemonSet, pods []*corev1.Pod) map[memberrender.Revision]bool {
	inUse := map[memberrender.Revision]bool{}
	for _, set := range sets {
		inUse[memberrender.RevisionOf(set.Spec.Template.Annotations)] = true
	}
	for _, pod := range pods {
		if pod.DeletionTimestamp == nil {
			inUse[memberrender.RevisionOf(pod.Annotations)] = true
		}
	}
	return inUse
}

// ensureChildren writes the RBAC before the Pods that need it. A group that is refused holds up no other.
func (h *handler) ensureChildren(ctx context.Context, backend *v1alpha1.KVCacheBackend, sets []*appsv1.DaemonSet, onHold map[string]*appsv1.DaemonSet) error {
	if backend.Managed() == nil {
		return nil
	}
	sets = slices.DeleteFunc(slices.Clone(sets), func(set *appsv1.DaemonSet) bool { return onHold[set.Name] != nil })
	if err := h.Children.Adopt(ctx, backend, base.ComponentMember); err != nil {
		return err
	}
	if err := h.Children.Ensure(ctx, memberrender.Account(h.Config, backend)); err != nil {
		return err
	}
	if memberrender.ReadsLease(backend) {
		if err := h.Children.Ensure(ctx, memberrender.RBAC(h.Config, backend)...); err != nil {
			return err
		}
	}
	unwanted := func(live metav1.Object) bool {
		return onHold[live.GetName()] == nil && !slices.ContainsFunc(sets, func(set *appsv1.DaemonSet) bool { return set.Name == live.GetName() })
	}
	changesRunning := func(set *appsv1.DaemonSet) bool {
		_, exists := h.Caches.DaemonSets.Get(set.Name)
		return exists && h.Children.DaemonSets.Differs(set)
	}
	// Either can stop members.
	if slices.ContainsFunc(sets, changesRunning) || h.Children.DaemonSets.Unwanted(backend, unwanted) {
		if err := h.Children.ConfirmSpec(ctx, backend); err != nil {
			return err
		}
	}
	var errs []error
	held := false
	for _, set := range sets {
		// The leader handler makes the policy, and reports why it cannot.
		if h.Caches.LacksNetworkPolicy(backend, set.Name) {
			held = true
		} else {
			errs = append(errs, h.Children.Ensure(ctx, set))
		}
	}
	// A renamed group keeps its members until its successor has been accepted.
	if err := errors.Join(errs...); err != nil || held {
		return err
	}
	err := h.Children.DaemonSets.Prune(ctx, backend, unwanted)
	return errors.Join(err, h.withdrawLeaseRight(ctx, backend))
}

// withdrawLeaseRight waits for the last member that reads the Lease, which is the last with a token.
func (h *handler) withdrawLeaseRight(ctx context.Context, backend *v1alpha1.KVCacheBackend) error {
	if memberrender.ReadsLease(backend) || slices.ContainsFunc(h.Caches.PodsOf(backend.Name, base.ComponentMember), hasToken) {
		return nil
	}
	return h.Children.Remove(ctx, backend, memberrender.RBAC(h.Config, backend)...)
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
