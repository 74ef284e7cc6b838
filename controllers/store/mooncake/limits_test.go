package mooncake

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
)

func metricsOf(tb testing.TB, tenants int) string {
	var text strings.Builder
	text.WriteString(recording(tb, "mt_metrics.txt"))
	for i := range tenants {
		fmt.Fprintf(&text, "mooncake_tenant_evict_bytes_total{tenant_id=\"t%d\"} 1\n", i)
	}
	return text.String()
}

func TestAnAnswerWithTooManyEntriesIsRefused(t *testing.T) {
	entries := strings.Repeat("{},", maxEntries) + "{}"
	for i, answer := range map[int]string{1: `{"segments":[` + entries + `]}`, 2: `{"success":true,"data":[` + entries + `]}`, 3: metricsOf(t, maxEntries)} {
		client, address := serve(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, answer) })
		if err := routes[i].call(t.Context(), client, address); !errors.Is(err, ErrTooLarge) {
			t.Errorf("%s: got %v", routes[i].recording, err)
		}
	}
}

// BenchmarkMetrics reads the largest kind of answer, for a usual number of tenants and for ten and a hundred times that.
func BenchmarkMetrics(b *testing.B) {
	for _, tenants := range []int{90, 900, 9000} {
		answer := metricsOf(b, tenants)
		b.Run(fmt.Sprint(tenants), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := parseMetrics(strings.NewReader(answer)); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
