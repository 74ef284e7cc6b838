package process

import (
	"bytes"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
)

// Output runs a program to its end and returns what it printed. An error carries its stderr.
func Output(program string, args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return out, fmt.Errorf("%s %s: %w\n%s%s", filepath.Base(program), strings.Join(args, " "), err, out, &stderr)
	}
	return out, nil
}

// Root is the top of the checkout around the working directory.
func Root() (string, error) {
	out, err := Output("go", "env", "GOMOD")
	return filepath.Dir(strings.TrimSpace(string(out))), err
}

// Tools installs groups of tests/tools.sh, if they are missing, and returns the folder that holds them.
func Tools(groups ...string) (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	out, err := Output(filepath.Join(root, "tests", "tools.sh"), groups...)
	return strings.TrimSpace(string(out)), err
}
