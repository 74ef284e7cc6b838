package leader

import (
	"math"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

func TestThePolicyIsAlwaysOneThatAMasterLoads(t *testing.T) {
	backend := &v1alpha1.KVCacheBackend{ObjectMeta: metav1.ObjectMeta{Name: "dram"}}
	for _, c := range []struct {
		quotas  map[string]int64
		text    string
		tenants []string
	}{
		{nil, "version: 1\ntenants: []\n", nil},
		{map[string]int64{"": 5}, "version: 1\ntenants: []\n", nil},
		{map[string]int64{"null": 0, "1e3": math.MaxInt64}, `version: 1
tenants:
  - name: "1e3"
    quota: 9223372036854775807
  - name: "null"
    quota: 1
`, []string{"1e3", "null"}},
	} {
		policy := Policy(base.DefaultConfig(), backend, c.quotas)
		if got := policy.Data[base.PolicyKey]; got != c.text {
			t.Errorf("%v gives:\n%s", c.quotas, got)
		}
		if got := PolicyTenants(policy); !slices.Equal(got, c.tenants) {
			t.Errorf("%v reads back as %q", c.quotas, got)
		}
	}
}
