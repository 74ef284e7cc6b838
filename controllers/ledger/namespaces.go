package ledger

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/status"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

func (c *claim) notAllowed() string {
	return fmt.Sprintf(
		"KVCachePool %q allows only namespaces that match %s. Its administrator can label namespace %s, or widen allowedNamespaces.",
		c.pool.Name, metav1.FormatLabelSelector(c.pool.Spec.AllowedNamespaces), c.binding.Namespace)
}

func namespaceAllowed(c *claim) metav1.Condition {
	const kind = v1alpha1.ConditionNamespaceAllowed
	if !c.outsider {
		return status.True(kind, reasonAllowed, "The pool allows this namespace.")
	}
	condition := status.False(kind, reasonNamespaceNotAllowed, c.notAllowed())
	if c.state == holds {
		condition.Message += " This Binding keeps its quota and its keys, and gets no new Pods."
	}
	return condition
}

func namespacesAllowed(t tally) metav1.Condition {
	const kind = v1alpha1.ConditionNamespaceAllowed
	if len(t.outsiders) == 0 {
		return status.True(kind, reasonAllowed, "Every Binding is in an allowed namespace.")
	}
	return status.False(kind, reasonNamespaceNotAllowed, fmt.Sprintf(
		"allowedNamespaces does not select the namespace of %s. Whatever holds a domain keeps it until it is deleted.", someOf(t.outsiders, len(t.outsiders), "Binding")))
}
