package harness

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// WaitSwept waits until every backend that tests made has gone, and with it the pools, Bindings and
// Pods that would hold it. Tests do not wait for their own deletions, so this is where a stuck one shows.
func (e *Env) WaitSwept() error {
	return poll(Patience, func() error {
		backends, err := e.KVCache.KVCacheBackends().List(context.Background(), metav1.ListOptions{LabelSelector: LabelSuite})
		if err != nil {
			return err
		}
		var left []string
		for _, backend := range backends.Items {
			if backend.DeletionTimestamp != nil {
				left = append(left, backend.Name+": "+backend.Status.PhaseMessage)
			}
		}
		if len(left) > 0 {
			return fmt.Errorf("%s objects were deleted and remain: %q", v1alpha1.KindBackend, left)
		}
		return nil
	})
}
