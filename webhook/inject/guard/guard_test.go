package guard

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

// PYTHONS may list other interpreters.
func TestThePythonPackagePassesItsUnitTests(t *testing.T) {
	pythons := strings.Fields(os.Getenv("PYTHONS"))
	if len(pythons) == 0 {
		pythons = []string{"python3"}
	}
	for _, python := range pythons {
		run := exec.Command(python, "-B", "-m", "unittest", "discover", "tests")
		run.Dir, run.Env = "python", append(os.Environ(), "PYTHONDONTWRITEBYTECODE=1")
		if output, err := run.CombinedOutput(); err != nil {
			t.Errorf("%s: %v\n%s", python, err, output)
		}
	}
}

func TestBothSidesKnowTheSameLock(t *testing.T) {
	for _, file := range Files() {
		if strings.Contains(file.Text, `LOCK = "`+Lock+`"`) {
			return
		}
	}
	t.Error("no file has the lock")
}
