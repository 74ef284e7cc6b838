// Package integration tests the operator's binary against a real control plane with simulated nodes.
package integration

import (
	"os"
	"testing"

	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness"
)

// env is shared by all tests. One that omits t.Parallel has it to itself.
var env *harness.Env

func TestMain(m *testing.M) {
	os.Exit(harness.Main(m, &env))
}
