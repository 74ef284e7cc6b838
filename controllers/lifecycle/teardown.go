package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/children"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/finalizer"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/objects"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
)

// lostPodTimeout is how long past its grace period a Pod is waited for. Only a silent node takes longer.
const lostPodTimeout = 20 * time.Second

// workloadDeletionTimeout is how long the garbage collector may take to start deleting a workload's Pods.
const workloadDeletionTimeout = 90 * time.Second

// tearDown removes the members first, so that they can unmount from a live leader, then the leader,
// and last the RBAC and configuration that both needed in order to stop.
func (h *handler) tearDown(ctx context.Context, backend *v1alpha1.KVCacheBackend) error {
	if !slices.Contains(backend.Finalizers, v1alpha1.Finalizer) {
		return nil
	}
	pools, err := h.users(ctx, backend)
	if err != nil {
		return err
	}
	use := deletable(pools)
	if len(pools) > 0 {
		return h.report(ctx, backend, verdict{v1alpha1.PhaseDeleting, use.Reason, use.Message}, use)
	}
	if !backend.Released() {
		// The other handlers stop once they see this status, and its watch event brings the next pass.
		return h.reportAs(ctx, backend, new(metav1.NewTime(h.Clock.Now()).Rfc3339Copy()), deleting("the store is being taken apart"), use)
	}
	stopping, err := h.takeApart(ctx, backend)
	switch {
	case h.Caches.StoreNamespaceGone(ctx, err):
	case err != nil:
		return err
	case stopping != "":
		return h.report(ctx, backend, deleting(fmt.Sprintf("waiting for the %s Pods to stop", stopping)), use)
	}
	h.warnOfAbandoned(backend)
	return finalizer.Remove(ctx, h.Client.KVCacheV1alpha1().KVCacheBackends(), h.Caches.Backends, backend, v1alpha1.Finalizer)
}

// takeApart goes as far as it can, and returns the component whose Pods it then waits for.
func (h *handler) takeApart(ctx context.Context, backend *v1alpha1.KVCacheBackend) (stopping base.Component, _ error) {
	if err := h.dismissLeader(ctx, backend); err != nil {
		return "", err
	}
	if stopping, err := h.stopWorkloads(ctx, backend); stopping != "" || err != nil {
		return stopping, err
	}
	if err := h.Children.Prune(ctx, backend, everything); err != nil {
		return "", err
	}
	// A pass that began before the release may have made a workload meanwhile.
	if stopping, err := h.stopWorkloads(ctx, backend); stopping != "" || err != nil {
		return stopping, err
	}
	return "", errors.Join(h.removeRemadeLease(ctx, backend), h.removeLedgerRecord(ctx, backend))
}

func (h *handler) stopWorkloads(ctx context.Context, backend *v1alpha1.KVCacheBackend) (stopping base.Component, _ error) {
	for _, stage := range []struct {
		component base.Component
		prune     pruner
	}{
		{base.ComponentMember, h.Children.DaemonSets.Prune},
		{base.ComponentLeader, h.Children.Deployments.Prune},
	} {
		if err := stage.prune(ctx, backend, everything); err != nil {
			return "", err
		}
		if h.stillRunning(backend, stage.component) {
			return stage.component, nil
		}
	}
	return "", nil
}

// dismissLeader keeps a leader that hands its index over from waiting for a successor.
func (h *handler) dismissLeader(ctx context.Context, backend *v1alpha1.KVCacheBackend) error {
	lease, found := h.Caches.Leases.Get(base.LeaderName(backend.Name))
	if !found || !metav1.IsControlledBy(lease, backend) ||
		lease.Annotations[v1alpha1.AnnotationHandoverReady] == "" || lease.Annotations[v1alpha1.AnnotationNoSuccessor] != "" {
		return nil
	}
	lease = lease.DeepCopy()
	lease.Annotations[v1alpha1.AnnotationNoSuccessor] = "true"
	_, err := h.Kube.CoordinationV1().Leases(lease.Namespace).Update(ctx, lease, metav1.UpdateOptions{})
	return err
}

type pruner func(context.Context, *v1alpha1.KVCacheBackend, func(metav1.Object) bool) error

func everything(metav1.Object) bool { return true }

func (h *handler) stillRunning(backend *v1alpha1.KVCacheBackend, component base.Component) bool {
	running := false
	for _, pod := range h.Caches.PodsOf(backend.Name, component) {
		if pod.DeletionTimestamp == nil {
			// Another's finalizer on its workload keeps a Pod from being deleted at all.
			if left := backend.Status.ReleasedAt.Add(workloadDeletionTimeout).Sub(h.Clock.Now()); left > 0 && !h.orphaned(pod) {
				h.queue.AddAfter(backend.Name, left)
				running = true
			}
		} else if left := memberrender.StopsBy(pod).Add(lostPodTimeout).Sub(h.Clock.Now()); left > 0 {
			h.queue.AddAfter(backend.Name, left)
			running = true
		}
	}
	return running
}

// orphaned reports whether a Pod's workload is there to stay, because the backend does not own it.
func (h *handler) orphaned(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return true
	}
	if set, ok := h.Caches.ReplicaSets.Get(owner.Name); ok && set.UID == owner.UID {
		if owner = metav1.GetControllerOfNoCopy(set); owner == nil {
			return true
		}
		deployment, ok := h.Caches.Deployments.Get(owner.Name)
		return ok && deployment.DeletionTimestamp == nil
	}
	set, ok := h.Caches.DaemonSets.Get(owner.Name)
	return ok && set.DeletionTimestamp == nil
}

func (h *handler) warnOfAbandoned(backend *v1alpha1.KVCacheBackend) {
	for _, pod := range h.Caches.Pods.OfBackend(backend.Name) {
		switch {
		case isCleaner(pod), objects.IsSentinel(pod):
		case pod.DeletionTimestamp != nil:
			h.Events.Eventf(backend, corev1.EventTypeWarning, "PodAbandoned",
				"Node %s did not confirm that Pod %s stopped; Kubernetes removes it when the node returns or is deleted", pod.Spec.NodeName, pod.Name)
		case !h.orphaned(pod):
			h.Events.Eventf(backend, corev1.EventTypeWarning, "PodAbandoned", "Pod %s still runs; look for a finalizer on its workload", pod.Name)
		}
	}
}

func isCleaner(child metav1.Object) bool {
	return child.GetLabels()[v1alpha1.LabelComponent] == string(base.ComponentCleaner)
}

// removeLedgerRecord removes the one child that has no owner. It stays while disks keep their keys, since a member
// of a later backend starts on those only if its leader knows their tenants.
func (h *handler) removeLedgerRecord(ctx context.Context, backend *v1alpha1.KVCacheBackend) error {
	if slices.ContainsFunc(backend.Groups(), func(g v1alpha1.MemberGroup) bool { return g.Disk() != nil && !g.Disk().CleanAfterDelete }) {
		return nil
	}
	record, found, err := h.Children.ConfigMaps.Live(ctx, base.LedgerName(backend.Name))
	if !found || !children.Adoptable(record, backend) {
		return err
	}
	return h.Children.ConfigMaps.Delete(ctx, record)
}

// removeRemadeLease removes the ownerless Lease that a master makes if the garbage collector takes
// the owned one from under it.
func (h *handler) removeRemadeLease(ctx context.Context, backend *v1alpha1.KVCacheBackend) error {
	if backend.Managed() == nil {
		return nil
	}
	lease, found, err := h.Children.Leases.Live(ctx, base.LeaderName(backend.Name))
	if !found || len(lease.OwnerReferences) > 0 || lease.CreationTimestamp.Before(backend.DeletionTimestamp) {
		return err
	}
	return h.Children.Leases.Delete(ctx, lease)
}

func deleting(message string) verdict { return verdict{v1alpha1.PhaseDeleting, "Deleting", message} }
