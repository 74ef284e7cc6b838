package tenants_test

import (
	"fmt"
	"testing"

	"github.com/kvcache-operator/kvcache-operator/render/tenants"
)

func TestASecretIsHiddenInAnyTextAndFoundByItsPublicPart(t *testing.T) {
	tenant, other := tenants.New("chat"), tenants.New("chat")
	public := tenants.Public(tenant)
	if tenant == other || len(tenant)-len(public) != 17 || tenants.Domain(public) != "chat" || tenants.Guessable(public) || !tenants.WellFormed(tenant) {
		t.Errorf("got %q with %q, and %q", tenant, public, other)
	}
	if got := tenants.Public("tenant_id=" + tenant + "\x00key, at dram-leader.kvcache-store.svc"); got != "tenant_id="+public+"\x00key, at dram-leader.kvcache-store.svc" {
		t.Errorf("got %q", got)
	}
	record := fmt.Sprintf(`{"tenants":{"x%s":{},%q:{}},"releases":[{"tenant":%q}]}`, other, tenant, tenants.Public(other))
	for public, want := range map[string]string{public: tenant, tenants.Public(other): "", "bare": "bare", "": ""} {
		if got := tenants.Find(record, public); got != want {
			t.Errorf("%q leads to %q, want %q", public, got, want)
		}
	}
}
