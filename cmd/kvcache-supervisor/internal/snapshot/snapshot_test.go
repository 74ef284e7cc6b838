package snapshot

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/tinylib/msgp/msgp"
)

func inMemory(status int64, segment string) value {
	return array(number(1), number(status), number(kindMemory), array(number(8), number(4096), text(segment)))
}

func entry(key string, replicas ...value) value {
	object := []value{text("1-1"), number(0), number(8), number(0), number(0), number(0), number(int64(len(replicas))), number(0)}
	return array(text("team"), text(key), array(append(append(object, replicas...), text("last"))...))
}

func index(discarded value, entries ...value) value {
	shard := compressor.EncodeAll(mapOf(pair{text("metadata"), array(entries...)}), nil)
	return mapOf(pair{text("shards"), mapOf(pair{number(7), msgp.AppendBytes(nil, shard)})},
		pair{text("discarded_replicas"), discarded}, pair{text("replica_next_id"), number(2)})
}

func segment(id string, status int64) pair {
	return pair{text(id), array(text(id), text("name-"+id), number(0), number(64), text("endpoint"), number(status))}
}

func segments(names, owned value, mounted ...pair) value {
	return compressor.EncodeAll(mapOf(
		pair{text("an"), names}, pair{text("ms"), mapOf(mounted...)}, pair{text("cs"), mapOf(pair{text("client"), owned})}), nil)
}

func write(t *testing.T, files map[string]value) (dir Dir, root string) {
	dir = Dir(t.TempDir())
	root = filepath.Join(string(dir), "mooncake_master_snapshot", "cluster")
	files["latest.txt"] = []byte("2")
	for name, content := range files {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir, root
}

func TestTidyLeavesOnlyWhatAMasterCanRestore(t *testing.T) {
	const processing, unmounting = 2, 5
	whole, half, lost := inMemory(statusComplete, "ok"), inMemory(processing, "ok"), inMemory(statusComplete, "leaving")
	dir, root := write(t, map[string]value{
		"1/metadata": nil,
		"2/metadata": index(array(array(number(5), number(8), number(1), lost)),
			entry("whole", whole), entry("unfinished", half), entry("copying", whole, half), entry("lost", lost), entry("twice", lost, whole)),
		"2/segments": segments(array(text("name-ok")), array(text("ok"), text("leaving")),
			segment("ok", segmentOK), segment("draining", segmentDraining), segment("leaving", unmounting)),
	})
	if keys, err := dir.Tidy(time.UnixMilli(600)); keys != 3 || err != nil {
		t.Fatalf("got %d keys and %v", keys, err)
	}
	setAside := array(number(600), number(8), number(1), half)
	for name, want := range map[string]value{
		"1/metadata": nil,
		"2/metadata": index(array(setAside, setAside), entry("whole", whole), entry("copying", whole), entry("twice", whole)),
		"2/segments": segments(array(text("name-ok"), text("name-draining")), array(text("ok")), segment("ok", segmentOK), segment("draining", segmentOK)),
	} {
		if got, err := os.ReadFile(filepath.Join(root, name)); !bytes.Equal(got, want) || (err != nil) != (want == nil) {
			t.Errorf("%s is %q (%v), want %q", name, got, err, want)
		}
	}
}

func TestTidyRefusesAFileCutOffAnywhere(t *testing.T) {
	files := map[string]value{
		"2/metadata": index(array(), entry("whole", inMemory(statusComplete, "ok"))),
		"2/segments": segments(array(), array(text("ok")), segment("ok", segmentOK)),
	}
	for _, name := range []string{"2/metadata", "2/segments"} {
		whole := files[name]
		for length := range whole {
			files[name] = whole[:length]
			dir, _ := write(t, files)
			if _, err := dir.Tidy(time.Now()); err == nil {
				t.Errorf("%s passes with %d of its %d bytes", name, length, len(whole))
			}
		}
		files[name] = whole
	}
}
