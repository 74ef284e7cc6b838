package harness

import (
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"

	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness/process"
)

// Build compiles one of the commands, with the race detector if this test has it. The binary
// stays in out/, where an unchanged one is not linked again.
func (e *Env) Build(command string) (string, error) { return build(e.Root, command) }

func build(source, command string) (string, error) {
	binary, args := filepath.Join(source, "out", "test", command), []string{"build", "-C", source}
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		binary, args = binary+"-race", append(args, "-race")
	}
	if _, err := process.Output("go", append(args, "-o", binary, "./cmd/"+command)...); err != nil {
		return "", err
	}
	// go test caches a result until a file that the test touched has changed.
	_, err := os.Stat(binary)
	return binary, err
}
