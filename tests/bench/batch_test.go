//go:build bench

package bench

import (
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/tests/bench/figures"
	"github.com/kvcache-operator/kvcache-operator/tests/e2e/harness"
)

const batchLayers = 80

// batchStore has one member, on another node than the clients, with room for a plain copy beside its segment.
func batchStore(t *testing.T, env *harness.Env, options ...harness.BackendOption) *harness.Backend {
	return env.NewBackend(t, "batch", append(options, harness.Capacity("1Gi"), harness.MembersOn(env.SpareNodes[0]), harness.LeaderOn(env.StableNode),
		func(b *v1alpha1.KVCacheBackend) {
			b.Groups()[0].Resources.Limits = corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("2Gi")}
		})...)
}

func roundTrip(t *testing.T, batch harness.Batch) func() time.Duration {
	return func() time.Duration {
		took, err := batch.RoundTrip(t)
		if err != nil {
			t.Fatal(err)
		}
		return took
	}
}

// takeTurns alternates two measurements, after a round to warm both up, and returns their medians in seconds.
func takeTurns(rounds int, first, second func() time.Duration) (float64, float64) {
	var times [2][]float64
	for range rounds + 1 {
		times[0], times[1] = append(times[0], first().Seconds()), append(times[1], second().Seconds())
	}
	return median(times[0][1:]), median(times[1][1:])
}

func recordRatio(t *testing.T, baselineName string, rounds int, injected, baseline func() time.Duration) {
	with, without := takeTurns(rounds, injected, baseline)
	figures.Record(t, "batch_seconds_"+baselineName, without)
	figures.Record(t, "batch_ratio_"+baselineName, with/without)
}

func TestBatchAgainstMooncakesDefaults(t *testing.T) {
	env := harness.Connect(t)
	binding, injected := batchStore(t, env).NewInjectedClient(t, "1Gi")

	// A client that has failed is of no further use, so the search has one of its own.
	searcher, largest := binding.NewClient(t), 0
search:
	for blocks := 8; blocks <= 1024; blocks += max(4, blocks/8) {
		batch := searcher.NewBatch(t, blocks, batchLayers, 4<<10)
		for range 5 {
			if _, err := batch.RoundTrip(t); err != nil {
				t.Log(err)
				break search
			}
		}
		largest = blocks
	}
	if largest == 0 {
		t.Fatal("the defaults survived no batch")
	}
	env.DeletePod(t, searcher.Pod)
	figures.Record(t, "batch_blocks_default", float64(largest))
	recordRatio(t, "default", 41, roundTrip(t, injected.NewBatch(t, largest, batchLayers, 4<<10)),
		roundTrip(t, binding.NewClient(t).NewBatch(t, largest, batchLayers, 4<<10)))
}

// copyServer takes as many bytes as its argument says into memory, and sends them back. It forks once it listens.
const copyServer = `
import os, socket, sys
memory, server = memoryview(bytearray(int(sys.argv[1]))), socket.create_server(("", 9500))
if os.fork(): sys.exit()
os.closerange(0, 3)
while True:
    with server.accept()[0] as peer:
        for at in range(0, len(memory), 65536): peer.recv_into(memory[at:at + 65536], 0, socket.MSG_WAITALL)
        for at in range(0, len(memory), 65536): peer.sendall(memory[at:at + 65536])
`

func TestBatchAgainstAPlainCopy(t *testing.T) {
	const blocks, bufferBytes = 64, 64 << 10
	env := harness.Connect(t)
	backend := batchStore(t, env)
	_, client := backend.NewInjectedClient(t, "1Gi")
	batch, member := client.NewBatch(t, blocks, batchLayers, bufferBytes), backend.MemberPods(t)[0]
	env.Exec(t, member, "python3", "-c", copyServer, strconv.Itoa(blocks*batchLayers*bufferBytes))
	recordRatio(t, "tcp", 9, roundTrip(t, batch), func() time.Duration {
		copied := batch.Copy(t, member.Status.PodIP, 9500)
		if copied.Moved != blocks || !copied.Right {
			t.Fatalf("the plain copy gave %+v", copied)
		}
		return copied.Took
	})
}

// TestSilentMember times a get of 128 blocks that starts just after their member has gone silent.
func TestSilentMember(t *testing.T) {
	env := harness.Connect(t)
	signal := func(name string) func(*testing.T, corev1.Pod) {
		return func(t *testing.T, member corev1.Pod) {
			if err := env.SignalContainer(member, name); err != nil {
				t.Fatal(err)
			}
		}
	}
	for name, fault := range map[string]func(*testing.T, corev1.Pod){
		"killed":  signal("KILL"),
		"frozen":  signal("STOP"),
		"cut_off": func(t *testing.T, member corev1.Pod) { env.CutNode(t, member.Spec.NodeName) },
	} {
		t.Run(name, func(t *testing.T) {
			backend := batchStore(t, env)
			_, client := backend.NewInjectedClient(t, "1Gi")
			batch := client.NewBatch(t, 128, batchLayers, 4<<10)
			roundTrip(t, batch)()
			fault(t, backend.MemberPods(t)[0])
			get := batch.Get(t)
			if get.Moved != 0 {
				t.Fatalf("the member still answered: %+v", get)
			}
			figures.Record(t, "silent_member_seconds_"+name, get.Took.Seconds())
		})
	}
}
