//go:build engines

package engines

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/kvcache-operator/kvcache-operator/tests/e2e/harness"
)

// requireHitInMetrics checks the series that the chart's hit rate is made of, after the reader's only request.
func (s *service) requireHitInMetrics(t *testing.T, p stored) {
	t.Helper()
	rules, err := os.ReadFile(env.Root + "/manifests/chart/files/alerts.yaml")
	if err != nil {
		t.Fatal(err)
	}
	for series, want := range map[string]int{s.server.hitSeries: p.tokens, s.server.promptSeries: p.local.promptTokens} {
		name, label, _ := strings.Cut(series, " ")
		if !strings.Contains(string(rules), "rate("+name) {
			t.Errorf("the rules do not use %s", name)
		}
		sample := regexp.MustCompile(`(?m)^` + name + `\{.*` + label + `.*\} (\S+)`)
		harness.Eventually(t, fmt.Sprint(series, " to count ", want), func() error {
			response, err := env.Request(t.Context(), s.reader.pod, enginePort, http.MethodGet, s.server.metricsRoute, nil)
			match := sample.FindSubmatch(response.Body)
			if err != nil || match == nil {
				return fmt.Errorf("there is none in an answer of status %d: %w", response.Status, err)
			}
			if got, _ := strconv.ParseFloat(string(match[1]), 64); got < float64(want) {
				return fmt.Errorf("it counts %v", got)
			}
			return nil
		})
	}
}

// The writer computes a prompt and the reader loads it, so the store serves just under half of their tokens.
func (s *service) prometheusShowsTheGain(t *testing.T) {
	await := env.StartPrometheus(t, s.backend, s.writer.pod, s.reader.pod)
	of := fmt.Sprintf(`{namespace=%q, binding=%q, model_name!=""}`, s.binding.Namespace, s.binding.Name)
	await("count(kvcache:engine_prompt_tokens:rate5m" + of + ") == 2")
	p := s.store(t)
	s.requireHit(t, p)
	await(fmt.Sprintf("abs(kvcache:model_hit:ratio5m%s - %d / %d) < 0.03", of, p.tokens, 2*p.local.promptTokens))
	await("kvcache:model_hit_tokens:rate5m" + of + " > 0")
	await("kvcache:model_first_token_seconds:mean5m" + of + " > 0")
	await(fmt.Sprintf(`ALERTS{alertname="KVCacheEngineSharesNothing", pod=%q}`, s.writer.pod.Name))
	await(fmt.Sprintf(`absent(ALERTS{alertname="KVCacheEngineSharesNothing", pod=%q})`, s.reader.pod.Name))
}
