//go:build e2e

package e2e

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/tests/e2e/harness"
)

func killMaster(t *testing.T) func(corev1.Pod) {
	return func(leader corev1.Pod) {
		if err := env.SignalMaster(leader, "KILL"); err != nil {
			t.Fatal(err)
		}
	}
}

func TestADefaultStoreOn0314KeepsItsCacheThroughHandoversAndCrashes(t *testing.T) {
	t.Parallel()
	backend := env.NewBackend(t, "next", harness.Image(env.Images.Next), func(b *v1alpha1.KVCacheBackend) { b.Leader().ElectionBackend = "" })
	backend.ForbidTwoMasters(t)
	_, client := backend.NewInjectedClient(t, "32Mi", harness.ClientImage(env.Images.Next))
	backend.WaitCondition(t, v1alpha1.ConditionHandoverReady, metav1.ConditionTrue, v1alpha1.ReasonLogged)
	client.Fill(t, handedKeys)
	members := backend.MemberPods(t)
	if outcome := backend.HandOver(t, backend.DeleteLeader(t)); outcome.WritesWaitUntil != nil {
		t.Errorf("writes wait after an orderly hand-over: %+v", outcome)
	}
	client.Fill(t, teamKeys)
	client.RequireKeys(t, handedKeys)

	leader := backend.WaitServing(t)
	backend.HandOver(t, killMaster(t))
	env.RequireUndisturbed(t, leader)
	backend.WaitCondition(t, v1alpha1.ConditionPoolWrites, metav1.ConditionFalse, "WritesWait")
	requireMentions(t, "status", harness.MustRun(t, "kubectl-kvcache", "status", backend.Name), "signal: killed", "no writes before")
	membersAwaitEvent(t, backend, "LeaderCrashed", "signal: killed")
	client.RequireKeys(t, handedKeys)

	backend.HandOver(t, func(leader corev1.Pod) { env.KillContainer(t, leader) })
	client.RequireKeys(t, handedKeys)
	client.Put(t, "later", []byte("later"))
	client.RequireKeys(t, teamKeys)
	env.RequireUndisturbed(t, members...)
	for _, event := range backend.Events(t) {
		if event.Reason == "CacheLost" || event.Reason == "LeaderChanged" {
			t.Errorf("there is an Event %s: %s", event.Reason, event.Message)
		}
	}
}

func TestADomainAtItsGrantOn0314KeepsTakingWrites(t *testing.T) {
	t.Parallel()
	backend := env.NewBackend(t, "next-full", harness.Image(env.Images.Next), harness.KeepCache(1))
	binding, client := backend.NewInjectedClient(t, "16Mi", harness.ClientImage(env.Images.Next))
	value := make([]byte, 100<<10)
	client.Fill(t, harness.Keys{Prefix: "most", Count: 130, Bytes: len(value)})
	for i := range 80 {
		time.Sleep(250 * time.Millisecond)
		if code := client.TryPut(t, fmt.Sprint("steady-", i), value); code != 0 {
			t.Fatalf("put %d got %d, with %d bytes charged", i, code, binding.Charged(t))
		}
	}
	binding.WaitCondition(t, v1alpha1.ConditionQuotaSaturated, metav1.ConditionTrue, "")
}

func TestADiskTierOn0314KeepsItsKeysThroughAHandoverAndACrash(t *testing.T) {
	t.Parallel()
	node := env.StableNode
	path := membersWritable(t, node, membersDirectory(t, node))
	backend := env.NewBackend(t, "next-disk", harness.Image(env.Images.Next), harness.KeepCache(1), membersDisk(path, false))
	_, client := backend.NewTenant(t, "chat")
	membersWrite(t, client, 0, membersSpill)
	membersAwaitDisk(t, node, path, membersSpill)
	requireMentions(t, "HandoverReady", backend.WaitCondition(t, v1alpha1.ConditionHandoverReady, metav1.ConditionTrue, "").Message, "written through")
	backend.HandOver(t, backend.DeleteLeader(t))
	membersRead(t, client, membersSpill)
	t.Log("values that are put afterwards reach disk too")
	membersWrite(t, client, membersSpill, 2*membersSpill)
	membersAwaitDisk(t, node, path, 2*membersSpill)
	backend.HandOver(t, killMaster(t))
	hostAGuest(t, backend)
	membersRead(t, client, 2*membersSpill)
}

func TestAChangeTo0314AndBackWarnsAndStartsEmpty(t *testing.T) {
	t.Parallel()
	backend := env.NewBackend(t, "next-change", harness.Image(env.Images.Usual), harness.KeepCache(1))
	_, client := backend.NewTenant(t, "chat")
	for _, image := range []string{env.Images.Next, env.Images.Usual} {
		client.Fill(t, handedKeys)
		outcome := backend.ChangeLeader(t, func(corev1.Pod) {
			patch := fmt.Sprintf(`{"spec":{"connection":{"managed":{"leader":{"image":%q}}}}}`, image)
			said := harness.MustRun(t, "sh", "-c", `kubectl patch kvcb "$1" --type merge -p "$2" 2>&1`, "sh", backend.Name, patch)
			requireMentions(t, "the answer to the edit", said, "whole DRAM cache", "0.3.14")
		})
		client.Fill(t, teamKeys)
		if left := client.Readable(t, handedKeys); outcome.Kept || left > 0 {
			t.Errorf("%d keys are left after %+v", left, outcome)
		}
		backend.WaitCondition(t, v1alpha1.ConditionRolloutComplete, metav1.ConditionTrue, "")
		backend.WaitCondition(t, v1alpha1.ConditionHandoverReady, metav1.ConditionTrue, "")
	}
}
