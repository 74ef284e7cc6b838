//go:build engines

// Package engines runs real inference servers as injected Pods against the real Mooncake. Only their
// compute kernels are stand-ins, from runtime/kernels. Run it with make engines.
package engines

import (
	"bytes"
	"fmt"
	"log"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/tests/e2e/harness"
)

const (
	blockSize = 64
	// bytesPerToken is the model's 30 layers, of keys and values, of 3 heads, of 64 two-byte numbers.
	bytesPerToken = 30 * 2 * 3 * 64 * 2
)

var env *harness.Env

func TestMain(m *testing.M) {
	var err error
	if env, err = harness.Open(); err != nil {
		log.Fatal(err)
	}
	os.Exit(m.Run())
}

func TestVLLM(t *testing.T)   { testEngine(t, &vLLM) }
func TestSGLang(t *testing.T) { testEngine(t, &sgLang) }

// A failed load fails LMCache's request, so it meets no faults.
func TestLMCache(t *testing.T) { newService(t, &lmCache).testSharing(t) }

func testEngine(t *testing.T, engine *server) {
	s := newService(t, engine)
	s.testSharing(t)
	if engine == &vLLM {
		t.Run("PrometheusShowsTheGain", s.prometheusShowsTheGain)
	}
	t.Run("MembersReplaced", s.hitsAfterEveryMemberIsReplaced)
	t.Run("MemberKilled", func(t *testing.T) { s.survives(t, s.signalMember("KILL")) })
	t.Run("MemberFrozen", func(t *testing.T) { s.survives(t, s.signalMember("STOP")) })
	t.Run("LeaderChanged", func(t *testing.T) { s.survives(t, s.deleteLeader) })
}

// service is two replicas on one Binding. The writer sees each prompt first, and the reader second.
type service struct {
	server         *server
	backend        *harness.Backend
	binding        *harness.Binding
	writer, reader *replica
	prompts        *int
}

func requireNoRouteOut(t *testing.T) {
	if routes := env.NodeExec(t, env.StableNode, "ip", "route", "show", "default"); routes != "" {
		t.Fatalf("the engines' node has a route out: %s", routes)
	}
}

// allowHostPaths is for the engines, which are mounted from the host.
func allowHostPaths(t *testing.T, namespace string) {
	env.Kubectl(t, "label", "namespace", namespace, "--overwrite", "pod-security.kubernetes.io/enforce=privileged")
}

func newService(t *testing.T, engine *server) *service {
	requireNoRouteOut(t)
	s := &service{server: engine, prompts: new(0)}
	s.backend = env.NewBackend(t, engine.venv, harness.Election(v1alpha1.ElectionSupervisor, 2), harness.Capacity("1Gi"))
	s.binding = s.bind(t, "chat")
	scripted := but(func(r *replicaSpec) { r.script = "set -e\necho serving\nexec COMMAND # the last option\n" })
	s.writer, s.reader = engine.create(t, s.binding, usualReplica), engine.create(t, s.binding, scripted)
	s.writer.waitServing(t)
	s.reader.waitServing(t)
	return s
}

// bind states no key scope and no data type, so that nothing but the defaults keeps two types apart.
func (s *service) bind(t *testing.T, domain string) *harness.Binding {
	binding := s.backend.NewPool(t, "400Mi").NewBinding(t, domain, "400Mi", func(b *v1alpha1.KVCachePoolBinding) {
		b.Spec.KeyScope, b.Spec.Domain.BlockSize, b.Spec.Domain.DType = "", blockSize, ""
	})
	allowHostPaths(t, binding.Namespace)
	s.backend.WaitReady(t)
	binding.WaitReady(t)
	return binding
}

// stored is a prompt that the writer has computed by itself.
type stored struct {
	prompt string
	local  completion
	// tokens of it fill whole chunks.
	tokens int
}

// compute gives the writer a prompt that shares no block with an earlier one. The answer stands in the
// first block alone, so a reader that gets wrong bytes cannot give it. SGLang looks up no fewer than 256 tokens.
func (s *service) compute(t *testing.T) stored {
	t.Helper()
	*s.prompts++
	colour := []string{"purple", "orange", "yellow", "green", "silver"}[*s.prompts%5]
	prompt := fmt.Sprintf("Log %d. The captain's boat is painted %s. ", *s.prompts, colour) +
		strings.Repeat("Gulls circle over the harbour while the tide turns and the market opens for the day. ", 15) +
		"As the log says at the start, the captain's boat is painted"
	local := s.writer.complete(t, prompt)
	if local.cachedTokens != 0 || !strings.Contains(local.text, colour) {
		t.Fatalf("the writer should have computed %q by itself", colour)
	}
	return stored{prompt, local, local.promptTokens / s.server.chunk * s.server.chunk}
}

// store is compute, and waits until the store holds the prompt's blocks.
func (s *service) store(t *testing.T) stored {
	t.Helper()
	before := s.binding.Charged(t)
	p := s.compute(t)
	harness.Eventually(t, "the writer's blocks to reach the store", func() error {
		if grown := s.binding.Charged(t) - before; grown < int64(p.tokens)*bytesPerToken {
			return fmt.Errorf("the domain has grown by %d bytes", grown)
		}
		// A put is charged when it starts.
		return s.putsFinished(t)
	})
	return p
}

// putsFinished returns nil if every put that the leader has accepted has ended.
func (s *service) putsFinished(t *testing.T) error {
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(s.backend.Admin(t, http.MethodGet, "/metrics", "").Body))
	if err != nil {
		return err
	}
	total := func(names ...string) (sum float64) {
		for _, name := range names {
			sum += families["master_"+name+"_total"].GetMetric()[0].GetCounter().GetValue()
		}
		return sum
	}
	open := total("put_start_requests", "batch_put_start_items") - total("put_start_failures", "batch_put_start_failed_items",
		"put_end_requests", "batch_put_end_items", "put_revoke_requests", "batch_put_revoke_items")
	if open > 0 {
		return fmt.Errorf("%v puts are under way", open)
	}
	return nil
}

// read returns how many tokens the reader took from the store.
func (s *service) read(t *testing.T, p stored) int {
	t.Helper()
	answer := s.reader.complete(t, p.prompt)
	if answer.text != p.local.text {
		t.Fatalf("the reader answered %q, and a local computation %q", answer.text, p.local.text)
	}
	return answer.cachedTokens
}

func (s *service) requireHit(t *testing.T, p stored) {
	t.Helper()
	if cached := s.read(t, p); cached != p.tokens {
		t.Fatalf("the reader took %d tokens from the store, want %d", cached, p.tokens)
	}
}

func (s *service) secondReplicaHits(t *testing.T) {
	p := s.store(t)
	s.requireHit(t, p)
	s.requireHitInMetrics(t, p)
	s.binding.Wait(t, "its usage to show the blocks", func(b *v1alpha1.KVCachePoolBinding) error {
		if usage := b.Status.Usage; usage == nil || usage.Value() < int64(p.tokens)*bytesPerToken || len(b.Status.UsedBy) != 2 {
			return fmt.Errorf("%v use %v", b.Status.UsedBy, usage)
		}
		t.Logf("the Binding's usage is %s", b.Status.UsageText)
		return nil
	})
}

// strangerMisses has a third replica miss a prefix, which the reader then shows to have been there.
func (s *service) strangerMisses(t *testing.T, binding *harness.Binding, spec replicaSpec) *replica {
	stranger := s.server.create(t, binding, spec).waitServing(t)
	p, before := s.store(t), binding.Charged(t)
	if answer := stranger.complete(t, p.prompt); answer.cachedTokens != 0 {
		t.Errorf("the stranger took %d tokens from the store", answer.cachedTokens)
	}
	// A replica that had not reached the store would miss as well.
	harness.Eventually(t, "the stranger to store blocks of its own", func() error {
		if grown := binding.Charged(t) - before; grown < int64(p.tokens)*bytesPerToken {
			return fmt.Errorf("its domain has grown by %d bytes", grown)
		}
		return nil
	})
	s.requireHit(t, p)
	return stranger
}

func (s *service) hitsAfterEveryMemberIsReplaced(t *testing.T) {
	s.backend.Edit(t, harness.OnEveryNode)
	s.backend.WaitMembersOn(t, append([]string{env.StableNode}, env.SpareNodes...)...)
	p := s.store(t)
	s.backend.ReplaceMembers(t, func() { s.backend.Edit(t, harness.Capacity("768Mi")) })
	// The faults that follow need a store of one member.
	s.backend.Edit(t, harness.MembersOn(env.StableNode))
	s.backend.WaitMembersOn(t, env.StableNode)
	s.requireHit(t, p)
}

func (s *service) signalMember(signal string) func(*testing.T) {
	return func(t *testing.T) {
		if err := env.SignalContainer(s.backend.MemberPods(t)[0], signal); err != nil {
			t.Fatal(err)
		}
	}
}

func (s *service) deleteLeader(t *testing.T) {
	s.backend.WaitStandbys(t, 1)
	leader := s.backend.WaitServing(t)
	env.DeletePod(t, leader)
	harness.Eventually(t, "the leader to stop", func() error {
		if env.Health(leader).Serving {
			return fmt.Errorf("%s serves", leader.Name)
		}
		return nil
	})
}

// survives asks for a stored prefix right after a fault has taken it, and then waits for hits to return.
func (s *service) survives(t *testing.T, fault func(*testing.T)) {
	engines := []corev1.Pod{env.Refresh(t, s.writer.pod), env.Refresh(t, s.reader.pod)}
	// The keys of a member that the last case ended stay charged until the leader drops it.
	harness.Eventually(t, "the leader to list one member", func() error {
		if listed := s.backend.Admin(t, http.MethodGet, "/get_all_segments", "").Body; len(bytes.Fields(listed)) != 1 {
			return fmt.Errorf("it lists %q", listed)
		}
		return nil
	})
	p := s.store(t)
	fault(t)
	if cached := s.read(t, p); cached == p.tokens {
		t.Fatalf("the fault took none of the %d tokens", cached)
	}
	harness.Eventually(t, "sharing to resume", func() error {
		if p := s.compute(t); s.read(t, p) != p.tokens {
			return fmt.Errorf("prompt %d was not shared", *s.prompts)
		}
		return nil
	})
	env.RequireUndisturbed(t, engines...)
}
