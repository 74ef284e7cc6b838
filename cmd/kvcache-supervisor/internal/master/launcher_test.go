package master

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestOnlyTheWheelsLauncherIsSkippedAndOnlyForAMasterThatCanRun(t *testing.T) {
	const launcher = "import sys\nfrom mooncake.cli import main\nsys.exit(main())\n"
	for name, c := range map[string]struct {
		script, python string
		masterMode     os.FileMode
		skipped        bool
	}{
		"the wheel's launcher":     {launcher, `dirname "$0"`, 0o755, true},
		"a user's wrapper":         {"import wrapper\n", `dirname "$0"`, 0o755, false},
		"a master without mode +x": {launcher, `dirname "$0"`, 0o644, false},
		"a broken interpreter":     {launcher, "exit 1", 0o755, false},
	} {
		dir := t.TempDir()
		write := func(name, content string, mode os.FileMode) string {
			path := filepath.Join(dir, name)
			if err := os.WriteFile(path, []byte(content), mode); err != nil {
				t.Fatal(err)
			}
			return path
		}
		python := write("python3", "#!/bin/sh\n"+c.python+"\n", 0o755)
		script, master := write("script", "#!"+python+"\n"+c.script, 0o755), write("mooncake_master", "", c.masterMode)

		want := []string{script, "-v=1"}
		got := Command{Argv: slices.Clone(want)}.SkipLauncher(t.Context()).Argv
		if c.skipped {
			want[0] = master
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
	}
}
