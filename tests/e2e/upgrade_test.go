//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/tests/e2e/harness"
)

// releasedStore is a backend that the release made, with an injected client that has written its keys.
type releasedStore struct {
	*harness.Backend
	binding *harness.Binding
	client  *harness.Client
}

var upgradeKeys = harness.Keys{Prefix: "released", Count: 200, Bytes: 4096}

func TestUpgrade(t *testing.T) {
	t.Cleanup(func() { env.InstallOperator(t, env.Images.Operator) })
	env.InstallOperator(t, os.Getenv("E2E_RELEASED_OPERATOR_IMAGE"), os.Getenv("E2E_RELEASED_CHART"))
	disk := membersDisk(membersWritable(t, env.StableNode, membersDirectory(t, env.StableNode)), false)
	stores := []releasedStore{
		{Backend: env.NewBackend(t, "upgrade", harness.Election(v1alpha1.ElectionSupervisor, 2))},
		{Backend: env.NewBackend(t, "upgrade", harness.Election(v1alpha1.ElectionKubernetes, 1))},
		{Backend: env.NewBackend(t, "upgrade", harness.Election(v1alpha1.ElectionNone, 1), disk)},
	}
	var pods []corev1.Pod
	var backends []*harness.Backend
	for i := range stores {
		s := &stores[i]
		s.binding, s.client = s.NewInjectedClient(t, "32Mi")
		pods, backends = append(append(pods, s.Pods(t)...), s.client.Pod), append(backends, s.Backend)
	}
	membersWrite(t, stores[2].client, 0, membersSpill)
	for _, s := range stores {
		s.client.Fill(t, upgradeKeys)
	}
	templates, since := lifecycleTemplates(t, backends), stores[0].Get(t).Status.Leader.Since

	env.InstallOperator(t, env.Images.Operator)
	lifecycleAwaitAPass(t, backends, v1alpha1.NetworkPolicyBoundNamespaces)
	for _, s := range stores {
		ledgerSetCeiling(t, s.binding, "30Mi")
		ledgerWaitQuotas(t, s.Backend, map[string]int64{s.binding.Tenant: 30 * ledgerMi})
		s.client.RequireKeys(t, upgradeKeys)
		s.Wait(t, "its old template revision", upgradeRevision(1))
	}
	membersRead(t, stores[2].client, membersSpill)
	stores[0].Edit(t, harness.Election(v1alpha1.ElectionSupervisor, 3))
	stores[0].WaitStandbys(t, 2)
	env.RequireUndisturbed(t, pods...)
	if now := lifecycleTemplates(t, backends); now != templates || !stores[0].Get(t).Status.Leader.Since.Equal(since) {
		t.Fatalf("the leader's tenure has changed, or the workloads are\n%s\nand they were\n%s", now, templates)
	}

	t.Log("an edit that stops at a standby is undone, and the leader returns to its revision")
	image, leader := stores[0].Get(t).Spec.Image, stores[0].WaitServing(t)
	stores[0].Edit(t, func(b *v1alpha1.KVCacheBackend) { b.Spec.Image = image + "-typo" })
	stores[0].WaitCondition(t, v1alpha1.ConditionRolloutComplete, metav1.ConditionFalse, "ImagePullFailed")
	stores[0].Edit(t, func(b *v1alpha1.KVCacheBackend) { b.Spec.Image = image })
	stores[0].WaitReady(t)
	stores[0].Wait(t, "its old template revision", upgradeRevision(1))
	env.RequireUndisturbed(t, append(stores[0].MemberPods(t), leader)...)
	stores[0].client.RequireKeys(t, upgradeKeys)

	t.Log("an edit that restarts Pods takes the newest templates, and the release's disk tier opens under them")
	for _, s := range stores {
		s.Edit(t, func(b *v1alpha1.KVCacheBackend) {
			b.Leader().ExtraEnv, b.Groups()[0].ExtraEnv = []corev1.EnvVar{{Name: "EDITED"}}, []corev1.EnvVar{{Name: "EDITED"}}
		})
	}
	for _, s := range stores {
		s.WaitReady(t)
		s.Wait(t, "the newest revision", upgradeRevision(2))
		s.client.Fill(t, harness.Keys{Prefix: "upgraded", Count: 10, Bytes: 4096})
	}
	membersRead(t, stores[2].client, 4)
}

func upgradeRevision(want int32) func(*v1alpha1.KVCacheBackend) error {
	return func(b *v1alpha1.KVCacheBackend) error {
		if b.Status.Groups[0].TemplateRevision != want || b.Status.Leader.TemplateRevision != want {
			return fmt.Errorf("the leader is %+v, and the groups are %+v", b.Status.Leader, b.Status.Groups)
		}
		return nil
	}
}
