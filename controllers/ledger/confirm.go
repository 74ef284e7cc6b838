package ledger

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kvcache-operator/kvcache-operator/controllers/store"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/render/running"
	"github.com/kvcache-operator/kvcache-operator/render/tenants"
)

// pageSize keeps a live listing from needing much memory.
const pageSize = 200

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

func (c liveCluster) confirmPurge(ctx context.Context, cached *v1alpha1.KVCacheBackend) (bool, sets.Set[string], error) {
	backend, err := c.Client.KVCacheV1alpha1().KVCacheBackends().Get(ctx, cached.Name, metav1.GetOptions{})
	if err != nil {
		return false, nil, fmt.Errorf("reading the backend before a purge: %w", err)
	}
	// The plan is only good for the record that it was made from.
	sameSpec := backend.UID == cached.UID && backend.Generation == cached.Generation
	if !sameSpec || backend.Status.LedgerSerial != cached.Status.LedgerSerial {
		return false, nil, nil
	}
	disks := backend.HasDiskTier()
	selector := labels.Set{v1alpha1.LabelBackend: base.BackendLabel(backend.Name)}.String()
	err = eachPage(ctx, selector, c.Kube.CoreV1().Pods(c.Config.StoreNamespace).List, func(page *corev1.PodList) {
		for i := range page.Items {
			disks = disks || running.UsesDisk(&page.Items[i])
		}
	})
	if err != nil || disks {
		return false, nil, err
	}
	claimed, err := c.claimedTenants(ctx, backend.Name)
	return err == nil, claimed, err
}

// claimedTenants returns their public parts. It counts a Binding whose pool was removed by force, as it may be this backend's.
func (c liveCluster) claimedTenants(ctx context.Context, backend string) (sets.Set[string], error) {
	api, elsewhere, claimed := c.Client.KVCacheV1alpha1(), sets.New[string](), sets.New[string]()
	err := eachPage(ctx, "", api.KVCachePools().List, func(page *v1alpha1.KVCachePoolList) {
		for i := range page.Items {
			if pool := &page.Items[i]; pool.BackendName() != backend {
				elsewhere.Insert(pool.Name)
			}
		}
	})
	if err != nil {
		return nil, err
	}
	return claimed, eachPage(ctx, "", api.KVCachePoolBindings(metav1.NamespaceAll).List, func(page *v1alpha1.KVCachePoolBindingList) {
		for i := range page.Items {
			if binding := &page.Items[i]; !deleting(binding) && !elsewhere.Has(binding.Spec.PoolRef.Name) {
				claimed.Insert(tenants.Shown(binding))
			}
		}
	})
}

func eachPage[L metav1.ListInterface](ctx context.Context, selector string, list func(context.Context, metav1.ListOptions) (L, error), visit func(L)) error {
	options := metav1.ListOptions{LabelSelector: selector, Limit: pageSize}
	for {
		page, err := list(ctx, options)
		if err != nil {
			return fmt.Errorf("listing before a purge: %w", err)
		}
		visit(page)
		if options.Continue = page.GetContinue(); options.Continue == "" {
			return nil
		}
	}
}
