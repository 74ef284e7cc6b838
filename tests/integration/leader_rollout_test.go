package integration

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness/kubelet"
)

const (
	leaderNextImage     = "localhost/mooncake:next"
	leaderMistypedImage = "localhost/mooncake:mistyped"
)

func (f leaderFixture) mistypeImage() {
	f.t.Helper()
	env.Kubelet.Inject(f.t, f.name, kubelet.OnImage(leaderMistypedImage, kubelet.Fault{PullError: "manifest unknown"}))
	f.edit(func(b *v1alpha1.KVCacheBackend) { b.Spec.Image = leaderMistypedImage })
	f.requireSays(f.awaitFalse(v1alpha1.ConditionRolloutComplete, "ImagePullFailed"), leaderMistypedImage, "manifest unknown")
}

func (f leaderFixture) crashOn(flag, output string) {
	env.Kubelet.Inject(f.t, f.name, kubelet.When(func(pod *corev1.Pod) bool {
		return slices.Contains(pod.Spec.Containers[0].Args, flag)
	}, kubelet.Fault{Crash: output}))
}

func TestLeaderScalesOutAndInWithoutAChangeOfLeader(t *testing.T) {
	t.Parallel()
	f := newLeaderFixture(t, v1alpha1.ElectionKubernetes, 1)
	first := f.settle()
	for _, replicas := range []int32{3, 1} {
		patch := fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas)
		backends := env.Dynamic.Resource(v1alpha1.SchemeGroupVersion.WithResource("kvcachebackends"))
		_, err := backends.Patch(context.Background(), f.name, types.MergePatchType, patch, metav1.PatchOptions{}, "scale")
		harness.Must(t, err)
		if got := f.settle().Replicas; got != replicas {
			t.Fatalf("status counts %d replicas, not %d", got, replicas)
		}
		f.requireStillLeads(first)
	}
	f.awaitChanges(0)
}

func TestLeaderRollsStandbysFirstAndOutlivesABadTemplate(t *testing.T) {
	t.Parallel()
	for mode, replicas := range map[v1alpha1.ElectionBackend]int32{v1alpha1.ElectionKubernetes: 3, v1alpha1.ElectionSupervisor: 1} {
		t.Run(string(mode), func(t *testing.T) {
			t.Parallel()
			f := newLeaderFixture(t, mode, replicas)
			old := f.settle()

			f.mistypeImage()
			f.crashOn("-client_ttl=soon", "ERROR: illegal value 'soon' specified for int64 flag 'client_ttl'\n")
			f.edit(func(b *v1alpha1.KVCacheBackend) {
				b.Spec.Image, b.Leader().ExtraArgs, b.Leader().Replicas = leaderNextImage, []string{"-client_ttl=soon"}, new(int32(2))
			})
			f.requireSays(f.awaitFalse(v1alpha1.ConditionRolloutComplete, "InvalidFlag"), "leader.extraArgs", "illegal value 'soon'")
			f.requireStillLeads(old)
			if held := *f.deployments().Get(f.child()).Spec.Replicas; held != replicas {
				t.Errorf("in the middle of a rollout the count went from %d to %d", replicas, held)
			}

			f.edit(func(b *v1alpha1.KVCacheBackend) { b.Leader().ExtraArgs = nil })
			if now := f.settle(old.Pod); now.Transitions != old.Transitions+1 {
				t.Errorf("the Lease went from %d to %d transitions", old.Transitions, now.Transitions)
			}
			if spare := f.deployments().Get(f.child()).Spec.Strategy.RollingUpdate.MaxUnavailable.IntValue(); spare != 1 {
				t.Errorf("maxUnavailable is %d at two replicas", spare)
			}
			f.awaitChanges(1)
		})
	}
}

func TestLeaderFinishesARolloutRestartByHand(t *testing.T) {
	t.Parallel()
	f := newLeaderFixture(t, v1alpha1.ElectionKubernetes, 2)
	old := f.settle()
	f.deployments().Update(f.child(), func(d *appsv1.Deployment) {
		d.Spec.Template.Annotations["kubectl.kubernetes.io/restartedAt"] = time.Now().Format(time.RFC3339)
	})
	f.settle(old.Pod)
	f.awaitChanges(1)
}

func TestLeaderNamesTheFieldThatAnImageNeedsSet(t *testing.T) {
	t.Parallel()
	f := leaderFixture{t: t, name: harness.Name("leader")}
	f.crashOn("-enable_ha=true", "E0101 00:00:00.000000 7 master.cpp:1] Failed to parse HA backend config: UNAVAILABLE_IN_CURRENT_MODE, backend_type=k8s\n")
	f.crashOn("-enable_multi_tenants=true", "ERROR: unknown command line flag 'enable_multi_tenants'\nERROR: unknown command line flag 'tenant_quota_connector_type'\n")
	f.create(v1alpha1.ElectionKubernetes, 1)

	f.requireSays(f.awaitFalse(v1alpha1.ConditionLeaderAvailable, "MultiTenancyUnsupported"), "leader.multiTenancy: false", "0.3.12")
	f.edit(func(b *v1alpha1.KVCacheBackend) { b.Leader().MultiTenancy = new(false) })
	f.requireSays(f.awaitFalse(v1alpha1.ConditionLeaderAvailable, "LeaseUnsupported"), "leader.handover", "KeepCache")
	f.elect(v1alpha1.ElectionSupervisor, 1)
	f.settle()
}

func TestLeaderKeepsItsSupervisorUntilTheTemplateChanges(t *testing.T) {
	const image = "localhost/kvcache-operator:next"
	f := newLeaderFixture(t, v1alpha1.ElectionSupervisor, 1)
	old := f.settle()
	supervisor := func() string { return f.deployments().Get(f.child()).Spec.Template.Spec.InitContainers[0].Image }

	env.Operator.Restart(t, "--supervisor-image="+image, "--supervisor-pull-secrets=next")
	f.elect(v1alpha1.ElectionSupervisor, 2)
	f.settle()
	f.requireStillLeads(old)
	if got := supervisor(); got != harness.SupervisorImage {
		t.Errorf("scaling changed the supervisor to %s", got)
	}

	f.edit(func(b *v1alpha1.KVCacheBackend) { b.Leader().AllocationStrategy = v1alpha1.AllocationRandom })
	secrets := f.pods().Get(f.settle(old.Pod).Pod).Spec.ImagePullSecrets
	if got := supervisor(); got != image || !slices.Equal(secrets, []corev1.LocalObjectReference{{Name: "next"}}) {
		t.Errorf("the new template pulls %s with %v", got, secrets)
	}
}
