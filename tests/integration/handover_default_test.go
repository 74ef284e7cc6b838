package integration

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness/kubelet"
)

// leaderDefaults applies manifests as GitOps tools do, to a backend whose members select no node.
type leaderDefaults struct {
	*testing.T
	name string
}

func (d leaderDefaults) apply(leader string) (*v1alpha1.KVCacheBackend, error) {
	manifest := admissionManifest(d.name, "{managed: {leader: {"+leader+"}, members: [{capacityPerMember: 1Gi, nodeSelector: {pool: none}}]}}")
	return env.KV.KVCacheV1alpha1().KVCacheBackends().Patch(d.Context(), d.name, types.ApplyPatchType, []byte(manifest), metav1.PatchOptions{FieldManager: "user"})
}

func (d leaderDefaults) expect(leader string, want v1alpha1.Handover) {
	d.Helper()
	backend, err := d.apply(leader)
	if harness.Must(d, err); backend.Leader().Handover != want {
		d.Fatalf("after {%s} the handover is %q, want %q", leader, backend.Leader().Handover, want)
	}
}

func newLeaderDefaults(t *testing.T) leaderDefaults {
	d := leaderDefaults{t, harness.Name("handover")}
	t.Cleanup(func() {
		_ = env.KV.KVCacheV1alpha1().KVCacheBackends().Delete(context.Background(), d.name, metav1.DeleteOptions{})
	})
	return d
}

func TestAHandoverThatNobodyWroteFollowsTheElection(t *testing.T) {
	t.Parallel()
	d := newLeaderDefaults(t)
	d.expect("", v1alpha1.HandoverKeepCache)
	d.expect("replicas: 1", v1alpha1.HandoverKeepCache)
	d.expect("electionBackend: None", v1alpha1.HandoverNone)
	d.expect("", v1alpha1.HandoverKeepCache)
	d.expect("memberAddressing: Lease", v1alpha1.HandoverNone)
	d.expect("handover: None", v1alpha1.HandoverNone)
	d.expect("handover: None, extraArgs: [-v=1]", v1alpha1.HandoverNone)
	d.expect("extraArgs: [-v=1]", v1alpha1.HandoverKeepCache)
	d.expect("handover: KeepCache", v1alpha1.HandoverKeepCache)
	if _, err := d.apply("handover: KeepCache, electionBackend: None"); err == nil || !strings.Contains(err.Error(), "set handover to None") {
		t.Errorf("a written KeepCache without an election got: %v", err)
	}
	newLeaderDefaults(t).expect("electionBackend: None", v1alpha1.HandoverNone)
	newLeaderDefaults(t).expect("memberAddressing: Lease", v1alpha1.HandoverNone)
}

func TestAStoredBackendGetsItsHandoverWithTheEditThatRestartsItsLeader(t *testing.T) {
	d := newLeaderDefaults(t)
	env.WithoutWebhooks(t, func() { d.expect("", "") })
	backends := env.Backends(t)
	backends.Await(d.name, "a leader", func(b *v1alpha1.KVCacheBackend) error {
		if b.Status.Leader == nil || b.Status.Leader.Pod == "" {
			return errors.New("none serves")
		}
		return nil
	})
	d.expect("replicas: 2", "")
	d.expect("memberAddressing: Lease", "")
	d.expect("", "")
	backends.Update(d.name, func(b *v1alpha1.KVCacheBackend) { b.Managed().Updates = &v1alpha1.Updates{Paused: true} })
	d.expect("extraArgs: [-v=1]", v1alpha1.HandoverKeepCache)
	t.Log("undoing the held edit takes the handover back too")
	d.expect("", "")
	backends.Await(d.name, "its status to name the setting", func(b *v1alpha1.KVCacheBackend) error {
		if safe := meta.FindStatusCondition(b.Status.Conditions, v1alpha1.ConditionSafeSettings); safe == nil || !strings.Contains(safe.Message, "leader.handover") {
			return fmt.Errorf("it has %v", safe)
		}
		return nil
	})
}

func TestAMistakeInTheEditThatBringsTheHandoverStillStopsAtAStandby(t *testing.T) {
	f := leaderFixture{t: t, name: harness.Name("leader")}
	env.WithoutWebhooks(t, func() { env.Backends(t).Create(harness.NewBackend(f.name)) })
	first := f.settle()
	env.Kubelet.Inject(t, f.name, kubelet.OnImage("typo", kubelet.Fault{PullError: "no such image"}))
	image := func(name string) { f.edit(func(b *v1alpha1.KVCacheBackend) { b.Leader().Image = name }) }
	image("typo")
	f.awaitFalse(v1alpha1.ConditionRolloutComplete, "ImagePullFailed")
	f.requireStillLeads(first)
	image("")
	f.settle()
	f.requireStillLeads(first)

	image("localhost/mooncake:next")
	if next := f.settle(first.Pod); !leaderrender.KeepsCache(f.deployments().Get(f.child()).Spec.Template.Labels) || next.Image != "localhost/mooncake:next" {
		t.Errorf("the next leader is %+v", next)
	}
}
