//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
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
	for _, format := range []int{1, 2} {
		t.Run(fmt.Sprint("format ", format), func(t *testing.T) { upgradeFrom(t, format) })
	}
}

func upgradeFrom(t *testing.T, format int) {
	t.Cleanup(func() { env.InstallOperator(t, env.Images.Operator) })
	installRelease(t, format)
	disk := membersDisk(membersWritable(t, env.StableNode, membersDirectory(t, env.StableNode)), false)
	// The releases' users left the field out, or wrote KeepCache.
	unwritten := func(b *v1alpha1.KVCacheBackend) { b.Leader().Handover = "" }
	supervised := func(b *v1alpha1.KVCacheBackend) {
		if harness.Election(v1alpha1.ElectionSupervisor, 2)(b); format >= 2 {
			b.Leader().Handover = v1alpha1.HandoverKeepCache
		}
	}
	stores := []releasedStore{
		{Backend: env.NewBackend(t, "upgrade", supervised, harness.Image(env.Images.Usual))},
		{Backend: env.NewBackend(t, "upgrade", harness.Election(v1alpha1.ElectionKubernetes, 1), harness.Image(env.Images.Lease), unwritten)},
		{Backend: env.NewBackend(t, "upgrade", harness.Election(v1alpha1.ElectionNone, 1), unwritten, disk)},
	}
	halfWay, onDisk := &stores[0], &stores[2]
	var pods []corev1.Pod
	var backends []*harness.Backend
	for i := range stores {
		s := &stores[i]
		s.binding, s.client = s.NewInjectedClient(t, "32Mi")
		pods, backends = append(append(pods, s.Pods(t)...), s.client.Pod), append(backends, s.Backend)
	}
	membersWrite(t, onDisk.client, 0, membersSpill)
	for _, s := range stores {
		s.client.Fill(t, upgradeKeys)
	}
	image, leader := halfWay.Get(t).Spec.Image, halfWay.WaitServing(t)
	halfWay.Edit(t, harness.Image(image+"-typo"))
	halfWay.WaitCondition(t, v1alpha1.ConditionRolloutComplete, metav1.ConditionFalse, "ImagePullFailed")
	// That has replaced the standby.
	pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool {
		return strings.HasPrefix(pod.Name, base.LeaderName(halfWay.Name)) && pod.Name != leader.Name
	})
	if format >= 2 {
		onDisk.Edit(t, func(b *v1alpha1.KVCacheBackend) { b.Managed().Updates = &v1alpha1.Updates{Paused: true}; editEnv(b) })
		onDisk.WaitCondition(t, v1alpha1.ConditionMembersUpdated, metav1.ConditionFalse, v1alpha1.ReasonUpdateHeld)
	}
	templates, since := lifecycleTemplates(t, backends), halfWay.Get(t).Status.Leader.Since

	env.InstallOperator(t, env.Images.Operator)
	lifecycleAwaitAPass(t, backends[1:], v1alpha1.NetworkPolicyBoundNamespaces)
	for _, s := range stores {
		ledgerSetCeiling(t, s.binding, "30Mi")
		memory := s.Get(t).Groups()[0].CapacityPerMember.Value()
		ledgerWaitQuotas(t, s.Backend, map[string]int64{s.binding.Domain: min(30*ledgerMi, memory)})
		s.binding.WaitReady(t)
		s.client.RequireKeys(t, upgradeKeys)
		s.binding.NewInjectedClient(t).RequireKeys(t, upgradeKeys)
		requireMentions(t, "the Binding", s.binding.WaitCondition(t, v1alpha1.ConditionSafeSettings, metav1.ConditionFalse, "").Message, "bare name")
	}
	requireMentions(t, "the backend", halfWay.WaitCondition(t, v1alpha1.ConditionSafeSettings, metav1.ConditionFalse, "").Message, "networkPolicy is AdminOnly")
	membersRead(t, onDisk.client, membersSpill)
	if now := lifecycleTemplates(t, backends); now != templates {
		t.Fatalf("the workloads are\n%s\nand they were\n%s", now, templates)
	}

	t.Log("the edit that stopped at a standby is undone, and the leader scales out")
	halfWay.Edit(t, func(b *v1alpha1.KVCacheBackend) { b.Spec.Image, b.Leader().Replicas = image, new(int32(3)) })
	halfWay.WaitReady(t)
	halfWay.WaitStandbys(t, 2)
	env.RequireUndisturbed(t, pods...)
	if shown := halfWay.Get(t).Status.Leader; !shown.Since.Equal(since) || !shown.TemplateBehind || shown.TemplateRevision != int32(format) {
		t.Fatalf("the leader is %+v, and has led since %s", shown, since)
	}
	if format >= 2 {
		t.Log("the release's supervisor hands its index to this one's")
		halfWay.HandOver(t, func(corev1.Pod) { harness.MustRun(t, "kubectl-kvcache", "restart", halfWay.Name, "--leader", "--yes") })
	}
	halfWay.client.RequireKeys(t, upgradeKeys)

	t.Log("an edit that restarts Pods takes the present templates, and the release's disk tier opens under them")
	for _, s := range stores {
		s.Edit(t, func(b *v1alpha1.KVCacheBackend) { b.Managed().Updates = nil; editEnv(b) })
	}
	for _, s := range stores {
		s.WaitReady(t)
		if shown := s.Get(t).Status; shown.Leader.TemplateBehind || shown.Groups[0].TemplateBehind {
			t.Errorf("the leader is %+v, and the groups are %+v", shown.Leader, shown.Groups)
		}
		s.client.Fill(t, harness.Keys{Prefix: "upgraded", Count: 10, Bytes: 4096})
	}
	membersRead(t, onDisk.client, 4)
	stores[1].WaitCondition(t, v1alpha1.ConditionHandoverReady, metav1.ConditionTrue, "")
}

func editEnv(b *v1alpha1.KVCacheBackend) {
	b.Leader().ExtraEnv, b.Groups()[0].ExtraEnv = []corev1.EnvVar{{Name: "EDITED"}}, []corev1.EnvVar{{Name: "EDITED"}}
}

// installRelease goes back as the manual says, past the chart's guard.
func installRelease(t *testing.T, format int) {
	t.Helper()
	env.Kubectl(t, "delete", "validatingadmissionpolicybinding", "kvcache-operator-downgrade")
	harness.Eventually(t, "the guard to be gone", func() error {
		_, err := env.Kube.AppsV1().Deployments(harness.OperatorNamespace).Patch(t.Context(), harness.OperatorName, types.MergePatchType,
			[]byte(`{"metadata":{"labels":{"app.kubernetes.io/version":"dev"}}}`), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	})
	env.InstallOperator(t, os.Getenv(fmt.Sprint("E2E_RELEASE_IMAGE_", format)), os.Getenv(fmt.Sprint("E2E_RELEASE_CHART_", format)))
}
