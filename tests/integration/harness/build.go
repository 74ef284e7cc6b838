package harness

import (
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"

	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness/process"
)

// buildOperator compiles the operator, with the race detector if this test has it. The binary
// stays in out/, where an unchanged one is not linked again.
func buildOperator(root string) (string, error) {
	binary, args := filepath.Join(root, "out", "test", "kvcache-operator"), []string{"build", "-C", root}
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		binary, args = binary+"-race", append(args, "-race")
	}
	if _, err := process.Output("go", append(args, "-o", binary, "./cmd/kvcache-operator")...); err != nil {
		return "", err
	}
	// go test caches a result until a file that the test touched has changed.
	_, err := os.Stat(binary)
	return binary, err
}
