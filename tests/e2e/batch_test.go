//go:build e2e

package e2e

import (
	"fmt"
	"testing"

	"github.com/kvcache-operator/kvcache-operator/tests/e2e/harness"
)

// It is serial, since it keeps a core busy for seconds.
func TestALongPromptGoesToOneMemberAndBackInOneBatch(t *testing.T) {
	for name, image := range map[string]string{"default": env.Images.Store, "0.3.12": env.Images.Previous} {
		t.Run(name, func(t *testing.T) {
			_, client := env.NewBackend(t, "batch", harness.Image(image), harness.Capacity("512Mi")).NewInjectedClient(t, "512Mi", harness.ClientImage(image))
			if _, err := client.NewBatch(t, 1024, 80, 4<<10).RoundTrip(t); err != nil {
				t.Fatal(err)
			}
		})
	}
}

func TestAHungMemberIsRestartedAndItsClientsCarryOn(t *testing.T) {
	t.Parallel()
	backend := env.NewBackend(t, "hung")
	_, client := backend.NewInjectedClient(t, "64Mi")
	batch, member := client.NewBatch(t, 32, 80, 4<<10), backend.MemberPods(t)[0]
	if _, err := batch.RoundTrip(t); err != nil {
		t.Fatal(err)
	}
	if err := env.SignalContainer(member, "STOP"); err != nil {
		t.Fatal(err)
	}
	if get := batch.Get(t); get.Moved != 0 {
		t.Fatalf("a stopped member gave %+v", get)
	}
	harness.Eventually(t, "the member to be restarted in its Pod", func() error {
		if restarts := harness.Lives(env.Refresh(t, member))[member.Name].Restarts; restarts != 1 {
			return fmt.Errorf("it has %d restarts", restarts)
		}
		return nil
	})
	harness.Eventually(t, "the same client to use it", func() error {
		_, err := batch.RoundTrip(t)
		return err
	})
}
