package mooncake

import (
	"net/netip"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"
)

func seed(f *testing.F, pattern string, more ...string) {
	names, err := filepath.Glob(filepath.Join("testdata", pattern))
	if err != nil || len(names) == 0 {
		f.Fatalf("no recording matches %s: %v", pattern, err)
	}
	for _, name := range names {
		f.Add(recording(f, filepath.Base(name)))
	}
	for _, body := range more {
		f.Add(body)
	}
}

func checkText(t *testing.T, limit int, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !utf8.ValidString(text) || utf8.RuneCountInString(text) > limit || strings.ContainsAny(text, "\x00\x1b\n") {
			t.Errorf("%q is not fit for a status", text)
		}
	}
}

func checkSizes(t *testing.T, sizes ...int64) {
	t.Helper()
	for _, size := range sizes {
		if size < 0 {
			t.Errorf("a size is negative among %v", sizes)
		}
	}
}

func FuzzHealthYieldsCleanText(f *testing.F) {
	seed(f, "*_health.json", `{"service_ready":true,"leader_address":"\u0000\n"}`)
	f.Fuzz(func(t *testing.T, body string) {
		health, _ := parseHealth(strings.NewReader(body))
		checkText(t, maxQuotedRunes, health.LeaderAddress)
	})
}

func FuzzSegmentsYieldCleanTextAndSizes(f *testing.F) {
	seed(f, "*_segments_detail.json", `{"segments":[{"segment_id":"1","segment_name":"\u001b","size_bytes":18446744073709551615}]}`, `{"segments":[null]}`)
	f.Fuzz(func(t *testing.T, body string) {
		segments, _ := parseSegments(strings.NewReader(body))
		for _, s := range segments {
			checkText(t, maxQuotedRunes, s.ID, s.Name, s.Protocol, s.Status, s.Host())
			checkSizes(t, s.SizeBytes, s.UsedBytes)
		}
	})
}

func FuzzQuotasYieldNoEmptyTenantOrNegativeSize(f *testing.F) {
	seed(f, "*_quota_list*.json", `{"success":true,"data":[{"tenant_id":"a","used_bytes":18446744073709551615}]}`, `{"success":true,"data":[null]}`)
	f.Fuzz(func(t *testing.T, body string) {
		quotas, _ := parseQuotas(strings.NewReader(body))
		for tenant, q := range quotas {
			if tenant == "" {
				t.Error("a tenant has no id")
			}
			checkSizes(t, q.RequestedBytes, q.EffectiveBytes, q.UsedBytes)
		}
	})
}

func FuzzMetricsYieldNoNegativeCount(f *testing.F) {
	seed(f, "*_metrics.txt", "master_total_capacity_bytes +Inf\nmaster_total_capacity_bytes 9e18\nmaster_key_count NaN\nmaster_allocated_bytes -1\n")
	f.Fuzz(func(t *testing.T, body string) {
		metrics, _ := parseMetrics(strings.NewReader(body))
		for _, total := range metrics.totals() {
			checkSizes(t, *total)
		}
		for _, count := range metrics.Pressure {
			checkSizes(t, count)
		}
	})
}

func FuzzARefusalYieldsCleanText(f *testing.F) {
	seed(f, "mt*_quota_*.json", `{"error_message":"\u001b[2J"}`)
	f.Fuzz(func(t *testing.T, body string) {
		checkText(t, 2*maxQuotedRunes, parseRefusal(409, strings.NewReader(body)).Error())
	})
}

func FuzzHostFindsAnyAddressBeforeAPort(f *testing.F) {
	for _, address := range []string{"10.0.0.1", "fd00::1", "::", "1::", "::ffff:1.2.3.4"} {
		f.Add(address)
	}
	f.Fuzz(func(t *testing.T, address string) {
		got := Host(address + ":50051")
		if ip, err := netip.ParseAddr(address); err == nil && ip.Zone() == "" && got != ip.Unmap().String() {
			t.Errorf("Host(%s:50051) = %s", address, got)
		}
	})
}
