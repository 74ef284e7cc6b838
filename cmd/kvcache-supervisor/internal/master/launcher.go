package master

import (
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

const findPackage = `import importlib.util as u; print(u.find_spec("mooncake").submodule_search_locations[0])`

// SkipLauncher returns the command with the real master in place of the wheel's Python launcher,
// or unchanged if the program is anything else. The launcher would add an interpreter's start to
// each failover, and up to 0.3.11 it fails on a read-only root, where it cannot chmod the master.
func (c Command) SkipLauncher(ctx context.Context) Command {
	interpreter := launcherInterpreter(c.Argv[0])
	if len(interpreter) == 0 {
		return c
	}
	dir, err := exec.CommandContext(ctx, interpreter[0], append(interpreter[1:], "-c", findPackage)...).Output()
	if err != nil {
		return c
	}
	program, err := exec.LookPath(filepath.Join(strings.TrimSpace(string(dir)), "mooncake_master"))
	if err != nil {
		return c
	}
	c.Argv = slices.Concat([]string{program}, c.Argv[1:])
	return c
}

// launcherInterpreter returns the words of the #! line if program is the wheel's console script.
func launcherInterpreter(program string) []string {
	path, err := exec.LookPath(program)
	if err != nil {
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	head, _ := io.ReadAll(io.LimitReader(file, 1024))
	line, body, _ := strings.Cut(string(head), "\n")
	interpreter, isScript := strings.CutPrefix(line, "#!")
	if !isScript || !strings.Contains(interpreter, "python") || !strings.Contains(body, "from mooncake.cli import main") {
		return nil
	}
	return strings.Fields(interpreter)
}
