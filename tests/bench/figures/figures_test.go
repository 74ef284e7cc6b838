package figures_test

import (
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/kvcache-operator/kvcache-operator/tests/bench/figures"
)

func TestRecordReplacesItsOwnFigureAndKeepsTheOthers(t *testing.T) {
	path := filepath.Join(t.TempDir(), "out", "bench.json")
	t.Setenv("BENCH_JSON", path)

	figures.Record(t, "a", 1)
	figures.Record(t, "b", 2)
	figures.Record(t, "a", 1.23456)

	wantContent(t, path, "{\n  \"a\": 1.235,\n  \"b\": 2\n}\n")
}

func TestAFailedMergeLeavesTheFileAlone(t *testing.T) {
	for name, tc := range map[string]struct {
		stored string
		figure float64
	}{
		"the file is not JSON":       {"notes", 1},
		"the figure is not a number": {`{"b": 2}`, math.NaN()},
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "bench.json")
			if err := os.WriteFile(path, []byte(tc.stored), 0o600); err != nil {
				t.Fatal(err)
			}
			if err := figures.Merge(path, map[string]float64{"a": tc.figure}); err == nil {
				t.Error("Merge reported no error")
			}
			wantContent(t, path, tc.stored)
		})
	}
}

func wantContent(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("the file holds %q (error: %v), want %q", got, err, want)
	}
}
