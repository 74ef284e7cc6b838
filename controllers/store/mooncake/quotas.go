package mooncake

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
)

const quotasPath = "/api/v1/tenant_quotas"

// Quota is one tenant's entry in the master's ledger.
type Quota struct {
	RequestedBytes int64
	// EffectiveBytes is the grant: the request, scaled down if the requests exceed the mounted memory.
	EffectiveBytes int64
	// UsedBytes includes writes that are under way.
	UsedBytes int64
	OverQuota bool
	// Registered is false for a tenant that has keys but no policy.
	Registered bool
}

// Quotas lists the ledger by tenant id. It fails with ErrLedgerOff without
// multi-tenancy, and with ErrUnsupported before 0.3.12.
func (c *Client) Quotas(ctx context.Context, address string) (map[string]Quota, error) {
	return call(ctx, c, request{method: http.MethodGet, address: address, path: quotasPath, limit: maxListingBytes}, parseQuotas)
}

// SetQuota registers a tenant, or changes its request.
func (c *Client) SetQuota(ctx context.Context, address, tenant string, bytes int64) error {
	_, err := c.change(ctx, request{
		method: http.MethodPut, address: address, path: quotasPath, query: url.Values{"tenant_id": {tenant}},
		body: fmt.Appendf(nil, `{"requested_quota_bytes":%d}`, bytes),
	})
	return err
}

// DeleteTenant unregisters a tenant. It fails with ErrTenantNotEmpty while the tenant has any key.
func (c *Client) DeleteTenant(ctx context.Context, address, tenant string) error {
	_, err := c.change(ctx, request{method: http.MethodDelete, address: address, path: quotasPath, query: url.Values{"tenant_id": {tenant}}})
	return err
}

// The remove_all route does not decode its query, so an id that needs escaping would name another tenant.
var purgeableTenant = regexp.MustCompile(`^[A-Za-z0-9.~-][A-Za-z0-9._~-]*$`)

// Purge removes all of one tenant's keys, even those being read. It must never
// reach a master that has a disk tier, or runs without multi-tenancy: either
// would lose other tenants' keys too.
func (c *Client) Purge(ctx context.Context, address, tenant string) (removed int64, _ error) {
	return c.removeAll(ctx, address, tenant, true)
}

// RemoveUnread is Purge for a tenant that is in use. It leaves the keys that have just been read.
func (c *Client) RemoveUnread(ctx context.Context, address, tenant string) (removed int64, _ error) {
	return c.removeAll(ctx, address, tenant, false)
}

func (c *Client) removeAll(ctx context.Context, address, tenant string, force bool) (removed int64, _ error) {
	if !purgeableTenant.MatchString(tenant) {
		return 0, fmt.Errorf("%w: %q", ErrInvalidTenant, tenant)
	}
	return c.change(ctx, request{
		method: http.MethodPost, address: address, path: "/api/v1/remove_all",
		query: url.Values{"tenant_id": {tenant}, "force": {strconv.FormatBool(force)}},
	})
}

// change is the only path to a route that alters the store, and it sends no
// empty tenant id, which the master can take to mean every tenant.
func (c *Client) change(ctx context.Context, req request) (removed int64, _ error) {
	if req.query.Get("tenant_id") == "" {
		return 0, fmt.Errorf("%w: it is empty", ErrInvalidTenant)
	}
	req.limit = maxAnswerBytes
	return call(ctx, c, req, parseAcknowledgement)
}

func parseAcknowledgement(body io.Reader) (removed int64, _ error) {
	answer, err := decode[struct {
		Success bool   `json:"success"`
		Removed uint64 `json:"removed_count"`
	}](body)
	if err == nil && !answer.Success {
		err = errors.New("success is not true")
	}
	return signed(answer.Removed), err
}

type quotaEntry struct {
	Tenant    string `json:"tenant_id"`
	Requested uint64 `json:"requested_quota_bytes"`
	Effective uint64 `json:"effective_quota_bytes"`
	// Charged replaces Used and Reserved after 0.3.12.
	Charged   uint64 `json:"charged_bytes"`
	Used      uint64 `json:"used_bytes"`
	Reserved  uint64 `json:"reserved_bytes"`
	OverQuota bool   `json:"over_quota"`
	Explicit  bool   `json:"has_explicit_policy"`
}

// UnmarshalJSON refuses an entry as soon as it is read, as a segmentEntry does.
func (e *quotaEntry) UnmarshalJSON(data []byte) error {
	type fields quotaEntry
	if err := json.Unmarshal(data, (*fields)(e)); err != nil {
		return err
	}
	if e.Tenant == "" {
		return errors.New("a tenant has no id")
	}
	return nil
}

func parseQuotas(body io.Reader) (map[string]Quota, error) {
	answer, err := decode[struct {
		Success bool         `json:"success"`
		Data    []quotaEntry `json:"data"`
	}](body)
	if err != nil {
		return nil, err
	}
	if !answer.Success || answer.Data == nil {
		return nil, errors.New("it holds no list of tenants")
	}
	quotas := make(map[string]Quota, len(answer.Data))
	for _, e := range answer.Data {
		quotas[e.Tenant] = Quota{
			RequestedBytes: signed(e.Requested),
			EffectiveBytes: signed(e.Effective),
			UsedBytes:      signed(max(e.Charged, e.Used+e.Reserved)),
			OverQuota:      e.OverQuota,
			Registered:     e.Explicit,
		}
	}
	return quotas, nil
}
