//go:build bench

package bench

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/kvcache-operator/kvcache-operator/tests/bench/figures"
	"github.com/kvcache-operator/kvcache-operator/tests/e2e/harness"
)

// TestGuardOnALongPrompt compares with a client that has no guard, and the longest queue that Mooncake takes.
func TestGuardOnALongPrompt(t *testing.T) {
	const blocks, bufferBytes = 512, 8 << 10
	binding, guarded := batchStore(t, harness.Connect(t)).NewInjectedClient(t, "1Gi")
	bare := binding.NewClient(t, harness.ClientEnv("MC_TCP_MAX_QUEUED_TRANSFERS_PER_PEER", "65535"), harness.ClientEnv("MC_TCP_ADMISSION_TIMEOUT_MS", "60000"))
	with, without := takeTurns(15, roundTrip(t, guarded.NewBatch(t, blocks, batchLayers, bufferBytes)), roundTrip(t, bare.NewBatch(t, blocks, batchLayers, bufferBytes)))
	figures.Record(t, "guard_batch_seconds_baseline", without)
	figures.Record(t, "guard_batch_ratio", with/without)
}

// writeShard makes a sparse safetensors file with two-byte tensors of the given shapes.
func writeShard(t *testing.T, path string, shapes [][]int64) {
	table, end := map[string]any{}, int64(0)
	for i, shape := range shapes {
		size := int64(2)
		for _, length := range shape {
			size *= length
		}
		table[fmt.Sprint(filepath.Base(path), i)] = map[string]any{"dtype": "BF16", "shape": shape, "data_offsets": []int64{end, end + size}}
		end += size
	}
	header, _ := json.Marshal(table)
	header = append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...)
	if err := os.WriteFile(path, header, 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Truncate(path, int64(len(header))+end); err != nil {
		t.Fatal(err)
	}
}

// TestGuardOnALargeCheckpoint has the 723 tensors and 141 GB of a dense model with 70 billion parameters.
func TestGuardOnALargeCheckpoint(t *testing.T) {
	const hidden, keys, inner, vocabulary = 8192, 1024, 28672, 128256
	dir := t.TempDir()
	writeShard(t, dir+"/ends.safetensors", [][]int64{{vocabulary, hidden}, {vocabulary, hidden}, {hidden}})
	for layer := range batchLayers {
		writeShard(t, fmt.Sprintf("%s/%d.safetensors", dir, layer), [][]int64{
			{hidden, hidden}, {keys, hidden}, {keys, hidden}, {hidden, hidden}, {inner, hidden}, {inner, hidden}, {hidden, inner}, {hidden}, {hidden},
		})
	}
	const program = `import pathlib, sys, time
start = time.process_time()
from kvcache_guard import weights
weights.digest(pathlib.Path(sys.argv[1]))
print(time.process_time() - start)`
	run := exec.Command("python3", "-B", "-c", program, dir)
	run.Dir = "../../webhook/inject/guard/python"
	output, _ := run.CombinedOutput()
	seconds, err := strconv.ParseFloat(strings.TrimSpace(string(output)), 64)
	if err != nil {
		t.Fatalf("%s", output)
	}
	figures.Record(t, "guard_start_seconds", seconds)
}
