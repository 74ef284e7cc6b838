package lifecycle

import (
	"context"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/objects"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/status"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// users returns the pools that hold a deleted backend. That there are none is confirmed by a live
// read and is then final: a later pool cannot bring back a store that is half gone.
func (h *handler) users(ctx context.Context, backend *v1alpha1.KVCacheBackend) ([]string, error) {
	if backend.Released() {
		return nil, nil
	}
	if pools := poolNames(h.Caches.Pools.OfBackend(backend.Name), backend.Name); len(pools) > 0 {
		return pools, nil
	}
	live, err := h.Client.KVCacheV1alpha1().KVCachePools().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("listing pools: %w", err)
	}
	return poolNames(objects.Pointers(live.Items), backend.Name), nil
}

func poolNames(pools []*v1alpha1.KVCachePool, backend string) []string {
	var names []string
	for _, pool := range pools {
		if pool.BackendName() == backend {
			names = append(names, pool.Name)
		}
	}
	return names
}

func deletable(pools []string) metav1.Condition {
	if len(pools) == 0 {
		return status.True(v1alpha1.ConditionDeletable, "Unused", "No pool uses this backend")
	}
	const shown = 5
	names := strings.Join(pools[:min(len(pools), shown)], ", ")
	if len(pools) > shown {
		names += fmt.Sprintf(" and %d more", len(pools)-shown)
	}
	return status.False(v1alpha1.ConditionDeletable, "InUse", "Deleting this backend waits for its pools; delete KVCachePool "+names)
}
