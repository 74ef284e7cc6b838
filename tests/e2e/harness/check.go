package harness

import (
	"encoding/json"
	"errors"
	"os/exec"
	"testing"
)

// Checked is what kubectl kvcache check -o json prints.
type Checked struct {
	ClientVersion string
	Members       []struct {
		Segment, Node, Result                string
		LatencySeconds                       float64
		PutBytesPerSecond, GetBytesPerSecond int64
	}
	Engine *struct {
		Guarded bool
		Clients []struct {
			Engine, Prefix string
			Facts, Naming  map[string]string
		}
		SharesWith  []string
		DiffersFrom []struct {
			Pod         string
			Differences []struct{ Setting, Here, There string }
		}
	}
	Warnings []string
	Failures []struct{ Step, Member, Message, Remedy string }
}

// Developer returns a user who has the edit role in one namespace, and no other right.
func (e *Env) Developer(t testing.TB, namespace string) string {
	t.Helper()
	user := UniqueName("developer")
	e.Kubectl(t, "create", "rolebinding", user, "-n", namespace, "--clusterrole=edit", "--user="+user)
	Eventually(t, "the role to apply", func() error {
		_, err := Run("kubectl", "auth", "can-i", "create", "pods", "-n", namespace, "--as="+user)
		return err
	})
	return user
}

// Check runs kubectl kvcache check, which must exit 1 if it reports a failure and 0 otherwise.
func (e *Env) Check(t testing.TB, namespace string, args ...string) (report Checked) {
	t.Helper()
	output, err := Run("kubectl-kvcache", append([]string{"check", "-o", "json", "-n", namespace}, args...)...)
	check(t, "reading the report "+output, json.Unmarshal([]byte(output), &report))
	exit, _ := errors.AsType[*exec.ExitError](err)
	if failed := len(report.Failures) > 0; failed != (err != nil) || failed && exit.ExitCode() != 1 {
		t.Fatalf("it ended with %v after:\n%s", err, output)
	}
	return report
}
