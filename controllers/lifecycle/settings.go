package lifecycle

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/status"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// safeSettings names the settings that are less safe than the defaults. It returns nothing if there are none.
func safeSettings(backend *v1alpha1.KVCacheBackend) []metav1.Condition {
	var found []string
	if backend.Managed() != nil && !backend.KeepsUnboundOut() {
		found = append(found, fmt.Sprintf("networkPolicy is %s, so any Pod in the cluster reaches the store; the default is BoundNamespaces", backend.Managed().NetworkPolicy))
	}
	if backend.Managed() != nil && !backend.Leader().KeepsCache() {
		found = append(found, "leader.handover is not KeepCache, the default, so each change of leader loses the keys in DRAM")
	}
	if !backend.MultiTenancyEnabled() {
		found = append(found, "leader.multiTenancy is false, so no quota is enforced; the default is true")
	} else if !backend.DividesFairly() {
		found = append(found, "quotaPolicy is Proportional, so an idle team can cut a busy one's grant; the default is Fair")
	}
	return status.LessSafe(found)
}
