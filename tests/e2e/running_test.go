//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
	"github.com/kvcache-operator/kvcache-operator/tests/e2e/harness"
)

func pause(b *v1alpha1.KVCacheBackend)  { b.Managed().Updates = &v1alpha1.Updates{Paused: true} }
func resume(b *v1alpha1.KVCacheBackend) { b.Managed().Updates = nil }

func TestADiskDirectoryHasOneMemberThroughARenameAndAgainstAnIntruder(t *testing.T) {
	t.Parallel()
	path := membersWritable(t, env.StableNode, membersDirectory(t, env.StableNode))
	backend := env.NewBackend(t, "onedir", membersDisk(path, false), pause)
	_, client := backend.NewTenant(t, "chat")
	membersWrite(t, client, 0, membersSpill)
	members := backend.MemberPods(t)

	backend.Edit(t, func(b *v1alpha1.KVCacheBackend) { b.Groups()[0].Name = "renamed" })
	backend.WaitCondition(t, v1alpha1.ConditionMembersUpdated, metav1.ConditionFalse, v1alpha1.ReasonUpdateHeld)
	membersWrite(t, client, membersSpill, 2*membersSpill)
	membersRead(t, client, 2*membersSpill)
	env.RequireUndisturbed(t, members...)
	if now := backend.MemberPods(t); len(now) != 1 {
		t.Fatalf("%d members run", len(now))
	}

	t.Log("a Pod that no plan knows of finds the directory locked")
	intruder := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: harness.UniqueName("intruder"), Namespace: harness.StoreNamespace}, Spec: members[0].Spec}
	intruder.Spec.InitContainers, intruder.Spec.RestartPolicy = nil, corev1.RestartPolicyNever
	pods := env.Kube.CoreV1().Pods(harness.StoreNamespace)
	if _, err := pods.Create(t.Context(), intruder, metav1.CreateOptions{}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = pods.Delete(context.Background(), intruder.Name, metav1.DeleteOptions{}) })
	harness.Eventually(t, "the intruder to give up", func() error {
		pod, err := pods.Get(t.Context(), intruder.Name, metav1.GetOptions{})
		if err == nil && (pod.Status.Phase != corev1.PodFailed || !strings.Contains(env.Logs(*pod), memberrender.DiskInUse)) {
			return fmt.Errorf("it is %s", pod.Status.Phase)
		}
		return err
	})

	backend.Edit(t, resume)
	backend.WaitReady(t)
	if membersLeft(t, backend, members) > 0 {
		t.Fatal("the former group's member is still there")
	}
	membersRead(t, client, 4)
}

func TestASecondTeamGetsNothingOfTheFirstWhileTheLedgerIsHeldBack(t *testing.T) {
	t.Parallel()
	backend := env.NewBackend(t, "heldledger", pause, func(b *v1alpha1.KVCacheBackend) { b.Leader().MultiTenancy = new(false) })
	first, client := backend.NewInjectedClient(t, "16Mi")
	keys := harness.Keys{Prefix: "first", Count: 20, Bytes: 4096}
	client.Fill(t, keys)

	backend.Edit(t, func(b *v1alpha1.KVCacheBackend) { b.Leader().MultiTenancy = new(true) })
	second := first.Pool.NewBinding(t, "second", "16Mi")
	second.WaitCondition(t, v1alpha1.ConditionDomainExclusive, metav1.ConditionFalse, "LedgerPending")
	pod := second.Injected(env.ClientPod(second.Namespace), "Generic")
	_, err := env.Kube.CoreV1().Pods(pod.Namespace).Create(t.Context(), pod, metav1.CreateOptions{})
	requireMentions(t, "the refusal", fmt.Sprint(err), "without the tenant ledger")
	client.RequireKeys(t, keys)

	backend.Edit(t, resume)
	second.WaitReady(t)
	first.WaitCondition(t, v1alpha1.ConditionEnginesCurrent, metav1.ConditionFalse, "RestartNeeded")
	requireMentions(t, "the Binding", first.Get(t).Status.PhaseMessage, client.Pod.Name)
	env.StartClient(t, first.Injected(env.ClientPod(first.Namespace), "Generic")).Fill(t, keys)
	if read := env.StartClient(t, pod).Readable(t, keys); read > 0 {
		t.Errorf("the second team reads %d of the first one's keys", read)
	}
}

func TestStatusSaysThatTwoUnelectedMastersMayServe(t *testing.T) {
	backend := env.NewBackend(t, "twice")
	backend.WaitReady(t)
	lost := backend.WaitServing(t)
	heal := env.CutNode(t, lost.Spec.NodeName)
	env.Kubectl(t, "cordon", lost.Spec.NodeName)
	t.Cleanup(func() { env.Kubectl(t, "uncordon", lost.Spec.NodeName) })
	env.Kubectl(t, "delete", "pod", "-n", lost.Namespace, lost.Name, "--wait=false")
	backend.WaitCondition(t, v1alpha1.ConditionRolloutComplete, metav1.ConditionFalse, "TwoMayServe")
	env.Kubectl(t, "uncordon", lost.Spec.NodeName)
	heal()
	backend.WaitServing(t, lost)
	backend.WaitReady(t)
}
