//go:build e2e

// Package e2e tests the installed chart on real kubelets and the real Mooncake. Run it with make e2e.
package e2e

import (
	"log"
	"os"
	"testing"

	"github.com/kvcache-operator/kvcache-operator/tests/e2e/harness"
)

var env *harness.Env

func TestMain(m *testing.M) {
	var err error
	if env, err = harness.Open(); err != nil {
		log.Fatal(err)
	}
	if code := m.Run(); code != 0 {
		os.Exit(code)
	}
	if err := env.WaitSwept(); err != nil {
		log.Fatal(err)
	}
}
