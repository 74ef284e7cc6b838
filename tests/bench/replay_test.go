//go:build bench

package bench

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/kvcache-operator/kvcache-operator/tests/e2e/harness"
)

const (
	// A replay sends a round of requests with that many blocks in each period. One that is more than lateness behind misses.
	roundBlocks, roundPeriod, lateness = 250, 250 * time.Millisecond, 2 * time.Second
	// leastBlockBytes is doubled until the cache that is worth having takes leastCacheBytes.
	leastBlockBytes, leastCacheBytes = 4 << 10, 96 << 20
)

type request struct {
	IDs []json.Number `json:"hash_ids"`
}

// trace is the file in TRACE, or else a seeded one.
type trace struct {
	path       string
	rounds     [][][]json.Number
	blockBytes int64
	sized
}

// sized is what kubectl kvcache size says.
type sized struct {
	Blocks, DistinctBlocks int64
	Enough                 size
	Sizes                  []size
}

type size struct {
	Bytes   int64
	HitRate float64
}

func loadTrace(t *testing.T, env *harness.Env) *trace {
	tr := &trace{path: os.Getenv("TRACE"), blockBytes: leastBlockBytes}
	if tr.path == "" {
		tr.path = seededTrace(t)
	} else if !filepath.IsAbs(tr.path) {
		tr.path = filepath.Join(env.Root, tr.path)
	}
	if tr.sized = tr.size(t); tr.Enough.HitRate == 0 {
		t.Fatal("no block of the trace can hit")
	}
	for ; tr.Enough.Bytes < leastCacheBytes; tr.Enough.Bytes *= 2 {
		tr.blockBytes *= 2
	}
	content, err := os.ReadFile(tr.path)
	if err != nil {
		t.Fatal(err)
	}
	blocks := 0
	for lines := json.NewDecoder(bytes.NewReader(content)); lines.More(); {
		var r request
		if err := lines.Decode(&r); err != nil {
			t.Fatalf("%s must be UTF-8 with no byte-order mark: %v", tr.path, err)
		}
		for len(tr.rounds) <= blocks/roundBlocks {
			tr.rounds = append(tr.rounds, nil)
		}
		tr.rounds[blocks/roundBlocks] = append(tr.rounds[blocks/roundBlocks], r.IDs)
		blocks += len(r.IDs)
	}
	t.Logf("%d blocks, %d of them distinct, of %d bytes each; %+v is enough", tr.Blocks, tr.DistinctBlocks, tr.blockBytes, tr.Enough)
	return tr
}

func (tr *trace) size(t *testing.T, quotas ...int64) (answer sized) {
	args := []string{"size", "--trace", tr.path, "--block-size=1", fmt.Sprint("--bytes-per-token=", tr.blockBytes), "-o", "json"}
	for _, quota := range quotas {
		args = append(args, fmt.Sprint("--memory=", quota))
	}
	if err := json.Unmarshal([]byte(harness.MustRun(t, "kubectl-kvcache", args...)), &answer); err != nil {
		t.Fatal(err)
	}
	return answer
}

// seededTrace has conversations that share a first block, and that go on at random intervals or end.
func seededTrace(t *testing.T) string {
	random, next := rand.New(rand.NewPCG(1, 1)), 0
	var file strings.Builder
	var requests [][]json.Number
	for blocks := 0; blocks < 360_000; {
		ids := []json.Number{"0"}
		if back := int(random.ExpFloat64() * 600); back < len(requests) && random.Float64() < 0.35 {
			ids = slices.Clone(requests[len(requests)-1-back])
		}
		for range 1 + int(random.ExpFloat64()*14) {
			next++
			ids = append(ids, json.Number(strconv.Itoa(next)))
		}
		requests, blocks = append(requests, ids), blocks+len(ids)
		_ = json.NewEncoder(&file).Encode(request{ids})
	}
	path := filepath.Join(t.TempDir(), "seeded.jsonl")
	if err := os.WriteFile(path, []byte(file.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// replay deals the requests to the clients in turn, and returns each round's hits.
func (tr *trace) replay(t *testing.T, name string, began time.Time, clients ...*harness.Client) (hits []int) {
	turn, late := 0, 0
	hits = make([]int, len(tr.rounds))
	for i, round := range tr.rounds {
		due := began.Add(time.Duration(i) * roundPeriod)
		if time.Sleep(time.Until(due)); time.Since(due) > lateness {
			late++
			continue
		}
		dealt := map[*harness.Client][][]json.Number{}
		for _, ids := range round {
			client := clients[turn%len(clients)]
			dealt[client], turn = append(dealt[client], ids), turn+1
		}
		for client, requests := range dealt {
			hit, err := client.Replay(requests, tr.blockBytes)
			if hits[i] += hit; err != nil {
				t.Errorf("%s: %v", name, err)
				return hits
			}
		}
	}
	t.Logf("%s: a hit rate of %.3f, with %d of %d rounds too late", name, sum(hits)/float64(tr.Blocks), late, len(hits))
	return hits
}

func sum(numbers []int) (total float64) {
	for _, number := range numbers {
		total += float64(number)
	}
	return total
}
