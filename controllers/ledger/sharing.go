package ledger

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/status"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/tenants"
)

// sharing is who else may use a Binding, and who once might.
type sharing struct {
	sharers []string
	// former are the namespaces that were told the present tenant, and are shut out.
	former []string
	// exposed means that one of those can reach the store, so that only a new tenant keeps it out.
	exposed bool
}

func traceSharing(o *observation, claims []*claim) {
	admitted := sets.New[string]()
	for _, c := range claims {
		if c.state == holds {
			c.sharers = tenants.Sharers(c.binding, c.pool, o.labelsOf)
			admitted.Insert(c.binding.Namespace).Insert(c.sharers...)
		}
	}
	for _, c := range claims {
		shown := &c.binding.Status
		if len(shown.SharedWith)+len(shown.FormerlySharedWith) == 0 || c.tenant == v1alpha1.DefaultDomainName || c.tenant == "" || shown.Tenant != tenants.Public(c.tenant) {
			continue
		}
		const most = 32
		former := sets.List(sets.New(shown.SharedWith...).Insert(shown.FormerlySharedWith...).Delete(c.sharers...))
		c.exposed = len(former) > most || len(former) > 0 && (!o.backend.KeepsUnboundOut() || admitted.HasAny(former...))
		c.former = former[:min(len(former), most)]
	}
}

func (c *claim) reach(o *observation) v1alpha1.Reach {
	switch {
	case !tenants.Guessable(c.tenant) && !o.oneKeySpace():
		return v1alpha1.ReachOwn
	case !o.backend.KeepsUnboundOut():
		return v1alpha1.ReachAnyone
	case o.oneKeySpace():
		return v1alpha1.ReachOwn
	}
	return v1alpha1.ReachBound
}

// safety returns the conditions that a holder has only while others may get at its keys.
func (c *claim) safety(o *observation) []metav1.Condition {
	renew := fmt.Sprintf("kubectl kvcache flush %s -n %s --new-tenant", c.binding.Name, c.binding.Namespace)
	var found []string
	switch {
	case o.oneKeySpace() || c.tenant == "":
	case c.tenant == v1alpha1.DefaultDomainName:
		found = append(found, "The domain default has no secret tenant, so any client that reaches the store can use it; a Binding with a domain.name gets one")
	case tenants.Guessable(c.tenant):
		found = append(found, "The tenant is the domain's bare name, so any client that reaches the store can use it; for a secret one, at the cost of its keys, run "+renew)
	}
	if c.binding.Spec.KeyScope == v1alpha1.KeyScopeDomain {
		found = append(found, "keyScope is Domain, so an engine can read blocks of other weights; the default is Model")
	}
	conditions := status.LessSafe(found)
	if len(c.shutOut) > 0 {
		conditions = append(conditions, status.False(v1alpha1.ConditionSharingEnded, reasonPodsRemain, fmt.Sprintf(
			"This Binding is no longer shared with the namespace of %s. A client there that runs without the guard can keep the connections that it has. Delete the Pods, or run %s.",
			someOf(c.shutOut, len(c.shutOut), "Pod"), renew)))
	}
	return conditions
}
