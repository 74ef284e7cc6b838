package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestBadArgumentsExitOneAndNameTheirFault(t *testing.T) {
	t.Parallel()
	const good = "run --lease=a/b --address=127.0.0.1 "
	for args, want := range map[string]string{
		"run --address=127.0.0.1 -- m":                  `--lease is ""`,
		"run --lease=a/b/c --address=127.0.0.1 -- m":    `--lease is "a/b/c"`,
		"run --lease=a/b --address=0.0.0.0 -- m":        `--address is "0.0.0.0"`,
		"run --lease=a/b --address=$(POD_IP) -- m":      `--address is "$(POD_IP)"`,
		good + "--policy-link=/a -- m":                  "go together",
		good + "--policy-link=/a --policy-source=/a/ m": "two different paths",
		good:                   "no master command",
		good + "-- m":          "finding the API server",
		"install /no/such/dir": "installing into /no/such/dir",
	} {
		cmd := exec.Command(os.Args[0], strings.Fields(args)...)
		cmd.Env = []string{"KUBECONFIG=" + os.DevNull}
		output, _ := cmd.CombinedOutput()
		if cmd.ProcessState.ExitCode() != 1 || !strings.Contains(string(output), want) {
			t.Errorf("%s: %v with %q, want exit status 1 with %q", args, cmd.ProcessState, output, want)
		}
	}
}

func TestInstallLeavesOneCopyThatAnyUserCanRunAndCanBeRepeated(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	installed := filepath.Join(dir, program)
	for _, installer := range []string{os.Args[0], installed} {
		if output, err := exec.Command(installer, "install", dir).CombinedOutput(); err != nil {
			t.Fatalf("%s install: %v: %s", installer, err, output)
		}
	}
	entries, _ := os.ReadDir(dir)
	info, err := os.Stat(installed)
	if err != nil || len(entries) != 1 || info.Mode().Perm() != 0o555 {
		t.Fatalf("the directory holds %v (%v, %v), want one file of mode 0555", entries, info, err)
	}
}
