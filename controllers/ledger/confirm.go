package ledger

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/objects"
	"github.com/kvcache-operator/kvcache-operator/controllers/store"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/render/running"
)

// confirmLeader guards against an address that has passed to another store's Pod since it was cached.
func (c liveCluster) confirmLeader(ctx context.Context, backend *v1alpha1.KVCacheBackend, leader *store.Leader) error {
	if backend.Managed() == nil {
		return nil
	}
	pod, err := c.Kube.CoreV1().Pods(c.Config.StoreNamespace).Get(ctx, leader.Pod, metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("confirming the leader: %w", err)
	}
	if err == nil && runsAt(pod, leader) && c.Caches.OwnsLeaderPod(backend, pod) {
		return nil
	}
	return apierrors.NewConflict(corev1.Resource("pods"), leader.Pod, errors.New("it is no longer this backend's leader"))
}

func runsAt(pod *corev1.Pod, leader *store.Leader) bool {
	return pod.UID == leader.UID && !base.PodFinished(pod) && base.HostPort(pod.Status.PodIP, base.AdminPort) == leader.Address
}

// confirmBackend guards a release, which cannot be undone. A Binding that is deleted after its backend gives up
// nothing, but the news of the Binding may come first.
func (c liveCluster) confirmBackend(ctx context.Context, cached *v1alpha1.KVCacheBackend) error {
	backend, err := c.Client.KVCacheV1alpha1().KVCacheBackends().Get(ctx, cached.Name, metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("reading the backend before a release: %w", err)
	}
	if err == nil && backend.UID == cached.UID && !backend.TearingDown() {
		return nil
	}
	return apierrors.NewConflict(v1alpha1.Resource("kvcachebackends"), cached.Name, errors.New("it has been deleted"))
}

// confirmPurge needs no look at the Bindings: a tenant is released on record first, and is never another's afterwards.
func (c liveCluster) confirmPurge(ctx context.Context, cached *v1alpha1.KVCacheBackend) (safe bool, _ error) {
	backend, err := c.Client.KVCacheV1alpha1().KVCacheBackends().Get(ctx, cached.Name, metav1.GetOptions{})
	if err != nil {
		return false, fmt.Errorf("reading the backend before a purge: %w", err)
	}
	safe = backend.UID == cached.UID && backend.Generation == cached.Generation && !backend.HasDiskTier()
	// A page at a time needs little memory.
	options := metav1.ListOptions{LabelSelector: v1alpha1.LabelBackend + "=" + base.BackendLabel(backend.Name), Limit: 200}
	for more := safe; more; more = safe && options.Continue != "" {
		page, err := c.Kube.CoreV1().Pods(c.Config.StoreNamespace).List(ctx, options)
		if err != nil {
			return false, fmt.Errorf("listing the Pods before a purge: %w", err)
		}
		safe, options.Continue = !slices.ContainsFunc(objects.Pointers(page.Items), running.UsesDisk), page.Continue
	}
	return safe, nil
}
