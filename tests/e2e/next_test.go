//go:build e2e

package e2e

import (
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/tests/e2e/harness"
)

func TestADefaultStoreOn0314RunsAndSaysWhatItWouldLose(t *testing.T) {
	t.Parallel()
	backend := env.NewBackend(t, "next", harness.Image(env.Images.Next), func(b *v1alpha1.KVCacheBackend) { b.Managed().Leader = nil })
	binding, client := backend.NewInjectedClient(t, "16Mi", harness.ClientImage(env.Images.Next))
	requireMentions(t, "HandoverReady", backend.WaitCondition(t, v1alpha1.ConditionHandoverReady, metav1.ConditionFalse, v1alpha1.ReasonImageUnsupported).Message, "loses the keys")
	client.Fill(t, teamKeys)
	binding.NewInjectedClient(t).RequireKeys(t, teamKeys)

	t.Log("a domain at its grant keeps taking a twentieth of it each second")
	value := make([]byte, 200<<10)
	client.Fill(t, harness.Keys{Prefix: "most", Count: 64, Bytes: len(value)})
	for i := range 60 {
		time.Sleep(250 * time.Millisecond)
		if code := client.TryPut(t, fmt.Sprint("steady-", i), value); code != 0 {
			t.Fatalf("put %d got %d, with %d bytes charged", i, code, binding.Charged(t))
		}
	}
	binding.WaitCondition(t, v1alpha1.ConditionQuotaSaturated, metav1.ConditionTrue, "")

	if outcome := backend.ChangeLeader(t, backend.DeleteLeader(t)); outcome.Kept {
		t.Errorf("the next leader reports %+v", outcome)
	}
	client.Fill(t, handedKeys)
	client.RequireKeys(t, handedKeys)
}
