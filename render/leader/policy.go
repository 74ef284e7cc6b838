package leader

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

const policyEntry = "  - name: "

// Policy returns the ConfigMap from which a master reads its tenants' quotas, in bytes, when it
// starts to serve. An invalid file would crash the master just as it wins, so an empty name is left
// out and a quota is at least one byte.
func Policy(cfg base.Config, backend *v1alpha1.KVCacheBackend, quotas map[string]int64) *corev1.ConfigMap {
	var entries strings.Builder
	for _, tenant := range slices.Sorted(maps.Keys(quotas)) {
		if tenant != "" {
			// Quoted, since YAML would not read a domain such as "null" or "1e3" as text.
			entries.WriteString("\n" + policyEntry + strconv.Quote(tenant) + "\n    quota: " + strconv.FormatInt(max(quotas[tenant], 1), 10))
		}
	}
	if entries.Len() == 0 {
		entries.WriteString(" []")
	}
	return &corev1.ConfigMap{
		ObjectMeta: cfg.Meta(backend, base.PolicyName(backend.Name), base.ComponentPolicy),
		Data:       map[string]string{base.PolicyKey: "version: 1\ntenants:" + entries.String() + "\n"},
	}
}

// PolicyTenants returns the tenants of a ConfigMap that Policy rendered.
func PolicyTenants(policy *corev1.ConfigMap) []string {
	var tenants []string
	for line := range strings.SplitSeq(policy.Data[base.PolicyKey], "\n") {
		if quoted, ok := strings.CutPrefix(line, policyEntry); ok {
			if tenant, err := strconv.Unquote(quoted); err == nil {
				tenants = append(tenants, tenant)
			}
		}
	}
	return tenants
}
