// Package figures collects the benchmarks' results in out/bench.json. The benchmarks run
// as several programs, so each adds its own figures and keeps those of the others.
package figures

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"testing"
)

// Record logs a figure and stores it, to three decimals, in the file that BENCH_JSON names,
// or else in out/bench.json of the module around the working directory.
func Record(tb testing.TB, key string, value float64) {
	tb.Helper()
	value = math.Round(value*1000) / 1000
	tb.Logf("%s = %g", key, value)
	path, err := location()
	if err == nil {
		err = Merge(path, map[string]float64{key: value})
	}
	if err != nil {
		tb.Fatalf("record %s: %v", key, err)
	}
}

// Merge adds figures to the JSON object in a file, replacing those of the same keys.
func Merge(path string, figures map[string]float64) error {
	all := map[string]float64{}
	switch stored, err := os.ReadFile(path); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return err
	default:
		if err := json.Unmarshal(stored, &all); err != nil {
			return fmt.Errorf("%s is not an object of numbers, so move it away: %w", path, err)
		}
	}
	maps.Copy(all, figures)
	encoded, err := json.MarshalIndent(all, "", "  ")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, append(encoded, '\n'), 0o644)
}

func location() (string, error) {
	if path := os.Getenv("BENCH_JSON"); path != "" {
		return path, nil
	}
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return filepath.Join(dir, "out", "bench.json"), nil
		}
	}
	return "", errors.New("the working directory is outside the checkout: set BENCH_JSON")
}
