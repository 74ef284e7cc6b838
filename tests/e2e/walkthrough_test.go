//go:build e2e

package e2e

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/kvcache-operator/kvcache-operator/tests/e2e/harness"
)

var codeBlock = regexp.MustCompile("(?s)```(sh|console)\n(.*?)```")

// The test stands in for make demo, and runs every later block. A console block's command must print
// each line shown.
func TestWalkthroughRunsAsWritten(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile(env.Root + "/docs/tasks/walkthrough.md")
	if err != nil {
		t.Fatal(err)
	}
	env.Quickstart(t)
	t.Cleanup(func() { env.Kubectl(t, "delete", "--ignore-not-found", "--timeout=3m", "namespace/team-b") })
	bash := func(script string) string {
		return harness.MustRun(t, "bash", "-euc", "exec 2>&1; cd \"$0\"\n"+strings.ReplaceAll(script, demoImage, env.Images.Store), env.Root)
	}

	for _, block := range codeBlock.FindAllStringSubmatch(string(page), -1)[1:] {
		if block[1] == "sh" {
			bash(block[2])
			continue
		}
		command, shown, _ := strings.Cut(strings.TrimPrefix(block[2], "$ "), "\n")
		printed := words(bash(command + " || :"))
		for line := range strings.Lines(shown) {
			// An ellipsis stands for what differs from run to run.
			for piece := range strings.SplitSeq(line, "...") {
				if !strings.Contains(printed, words(piece)) {
					t.Errorf("%s does not print %q, but: %s", command, piece, printed)
				}
			}
		}
	}
}

const demoImage = "localhost/mooncake:0.3.13.post1"

func words(text string) string { return strings.Join(strings.Fields(text), " ") }
