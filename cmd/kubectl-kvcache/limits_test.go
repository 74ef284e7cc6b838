package main

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/cli-runtime/pkg/genericiooptions"
)

func TestAFilePastALimitGetsAShortRefusal(t *testing.T) {
	nested := strings.Repeat("[", 9000) + strings.Repeat("]", 9000)
	for _, test := range []struct{ name, file, want string }{
		{"aliases", "a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a,", 2000) + "]", "larger than 16 MiB"},
		{"size", "# " + strings.Repeat("x", 17<<20), "larger than 16 MiB"},
		{"values", "a: [" + strings.Repeat("1,", 1_000_001) + "]", "more than 1000000 values"},
		{"nested JSON", nested, "deeper than 100"},
		{"nested YAML", "a: " + nested, "deeper than 100"},
	} {
		for _, command := range []string{"render", "inject"} {
			if stdout, stderr, code := plugin(t, test.file, command, "-f", "-"); code != 1 || stdout != "" || len(stderr) > 300 || !strings.Contains(stderr, test.want) {
				t.Errorf("%s of %s: exit %d, %.400s", command, test.name, code, stderr)
			}
		}
	}
}

func TestNamesFromAFileReachTheTerminalAsText(t *testing.T) {
	const escape = `"a\e[2J\u009b\rb"`
	for _, file := range []string{
		strings.Replace(backendYAML, "dram", escape, 1),
		strings.Replace(backendYAML, "KVCacheBackend", escape, 1),
		withLeader("{" + escape + ": 1}"),
		withLeader("{nodeSelector: {" + escape + ": a}}"),
	} {
		if _, stderr, code := plugin(t, file, "render", "-f", "-"); code != 1 || strings.ContainsAny(stderr, "\x1b\u009b\r") {
			t.Errorf("exit %d, %q", code, stderr)
		}
	}
}

// BenchmarkRender reads as many objects as a large platform has, and ten and a hundred times as many.
func BenchmarkRender(b *testing.B) {
	for _, count := range []int{800, 8000, 80_000} {
		file := backendJSON + strings.Repeat(`{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}`+"\n", count)
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				streams, in, _, stderr := genericiooptions.NewTestIOStreams()
				in.WriteString(file)
				if run(b.Context(), []string{"kubectl-kvcache", "render", "-f", "-"}, streams) != 0 {
					b.Fatal(stderr)
				}
			}
		})
	}
}
