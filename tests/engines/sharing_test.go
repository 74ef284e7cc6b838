//go:build engines

package engines

import (
	"encoding/binary"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kvcache-operator/kvcache-operator/tests/e2e/harness"
)

func (s *service) testSharing(t *testing.T) {
	t.Run("SecondReplicaHits", s.secondReplicaHits)
	t.Run("CheckSaysWhoShares", s.checkSaysWhoShares)
	t.Run("OtherDomainMisses", func(t *testing.T) { s.strangerMisses(t, s.bind(t, "other"), usualReplica) })
	for name, spec := range s.server.friends {
		t.Run(name+"Hits", func(t *testing.T) { s.friendHits(t, spec) })
	}
	t.Run("AnotherVolumeAndSpellingHits", func(t *testing.T) {
		s.friendHits(t, but(func(r *replicaSpec) { r.source, r.options = copyModel(t, scratch(t)), s.server.respelled }))
	})
	for name, spec := range merged(s.server.strangers, map[string]replicaSpec{
		"OtherWeightsBehindThePath": but(func(r *replicaSpec) { r.source = installedModel(baseModel) }),
		"AnotherDataType":           but(func(r *replicaSpec) { r.options = "--dtype float16" }),
		"AnotherRevision":           but(func(r *replicaSpec) { r.annotations = map[string]string{"model-revision": "retrained on Monday"} }),
	}) {
		t.Run(name+"Misses", func(t *testing.T) { s.strangerMisses(t, s.binding, spec) })
	}
	t.Run("FilesReplacedBetweenTwoStartsMiss", s.replacedFilesMiss)
	t.Run("AHubBranchHitsUntilItMoves", s.hubBranch)
	t.Run("ADamagedHeaderMissesAndSaysSo", s.damagedHeader)
	if s.server.twoRanks != "" {
		t.Run("TwoRanksShareWithEachOtherOnly", s.twoRanks)
	}
	if s.server == &lmCache {
		t.Run("WithAdaptersNothingIsCached", s.adaptersCacheNothing)
	}
}

// with returns the service with other replicas, once they serve.
func (s *service) with(t *testing.T, writer, reader *replica) *service {
	other := *s
	other.writer, other.reader = writer.waitServing(t), reader.waitServing(t)
	return &other
}

func (s *service) friendHits(t *testing.T, spec replicaSpec) {
	pair := s.with(t, s.writer, s.server.create(t, s.binding, spec))
	pair.requireHit(t, pair.store(t))
}

// replacedFilesMiss changes one number of one small tensor, as the least of fine-tunes would.
func (s *service) replacedFilesMiss(t *testing.T) {
	spec := but(func(r *replicaSpec) { r.source = copyModel(t, scratch(t)) })
	before := s.with(t, s.writer, s.server.create(t, s.binding, spec))
	tune(t, spec.source)
	before.strangerMisses(t, s.binding, spec)
}

func (s *service) hubBranch(t *testing.T) {
	spec := replicaSpec{source: scratch(t), folder: "/hub", model: "example/chat", env: map[string]string{"HF_HUB_CACHE": "/hub"}}
	publish := func(commit string) string {
		repository := filepath.Join(spec.source, "models--example--chat")
		write(t, filepath.Join(repository, "refs/main"), []byte(commit))
		return copyModel(t, filepath.Join(repository, "snapshots", commit))
	}
	publish(strings.Repeat("a", 40))
	pair := s.with(t, s.server.create(t, s.binding, spec), s.server.create(t, s.binding, spec))
	tune(t, publish(strings.Repeat("b", 40)))
	pair.strangerMisses(t, s.binding, spec)
}

// damagedHeader adds a file that the index has the engine pass over.
func (s *service) damagedHeader(t *testing.T) {
	spec := but(func(r *replicaSpec) { r.source = copyModel(t, scratch(t)) })
	write(t, filepath.Join(spec.source, "model.safetensors.index.json"), []byte(`{"weight_map": {"model.norm.weight": "model.safetensors"}}`))
	const header = `{"more": {"dtype": "U8", "shape": [9], "data_offsets": [0, 9]}}`
	write(t, filepath.Join(spec.source, "partial.safetensors"), append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...))
	const cause = "shares nothing: /models/a/weights/partial.safetensors cannot be read: its tensors are missing"
	damaged := s.strangerMisses(t, s.binding, spec)
	requireLogged(t, damaged, cause)
	requireCheckFails(t, damaged, cause)
}

func (s *service) twoRanks(t *testing.T) {
	spec := but(func(r *replicaSpec) { r.options = s.server.twoRanks })
	pair := s.with(t, s.server.create(t, s.binding, spec), s.server.create(t, s.binding, spec))
	p := pair.store(t)
	if cached := s.read(t, p); cached != 0 {
		t.Errorf("a replica with one rank took %d tokens", cached)
	}
	pair.requireHit(t, p)
}

// adaptersCacheNothing turns vLLM's own prefix cache off, which does tell adapters apart.
func (s *service) adaptersCacheNothing(t *testing.T) {
	engine := s.server.create(t, s.binding, but(func(r *replicaSpec) { r.options = "--enable-lora --no-enable-prefix-caching" }))
	alone := s.with(t, engine, engine)
	before := s.binding.Charged(t)
	if cached := alone.read(t, alone.compute(t)); cached != 0 || s.binding.Charged(t) > before {
		t.Errorf("it reused %d tokens, and its domain went from %d to %d bytes", cached, before, s.binding.Charged(t))
	}
	requireLogged(t, engine, "stores nothing: its keys do not name the LoRA adapter")
}

func requireLogged(t *testing.T, r *replica, text string) {
	t.Helper()
	if logged := env.Kubectl(t, "logs", "-n", r.pod.Namespace, r.pod.Name); !strings.Contains(logged, text) {
		t.Errorf("its log lacks %q:\n%s", text, strings.Join(guardLines.FindAllString(logged, -1), "\n"))
	}
}

// scratch makes a folder that the nodes can see.
func scratch(t *testing.T) string {
	dir := filepath.Join(env.Root, ".cache", harness.UniqueName("weights"))
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// write replaces a file, and leaves the old one to whoever has it open.
func write(t *testing.T, path string, content []byte) {
	t.Helper()
	_ = os.MkdirAll(filepath.Dir(path), 0o755)
	_ = os.Remove(path)
	if err := os.WriteFile(path, content, 0o644); err != nil {
		t.Fatal(err)
	}
}

func copyModel(t *testing.T, dir string) string {
	t.Helper()
	if err := os.CopyFS(dir, os.DirFS(installedModel(instructModel))); err != nil {
		t.Fatal(err)
	}
	return dir
}

func tune(t *testing.T, dir string) {
	t.Helper()
	path := filepath.Join(dir, "model.safetensors")
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	var table map[string]struct {
		Offsets []uint64 `json:"data_offsets"`
	}
	base := 8 + binary.LittleEndian.Uint64(content)
	if err := json.Unmarshal(content[8:base], &table); err != nil {
		t.Fatal(err)
	}
	content[base+table["model.layers.0.input_layernorm.weight"].Offsets[0]+200] ^= 1
	write(t, path, content)
}
