//go:build e2e

package e2e

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/tests/e2e/harness"
)

var handedKeys = harness.Keys{Prefix: "handed", Count: 600, Bytes: 16 << 10}

// keeping is a workload under KeepCache that holds handedKeys.
type keeping struct {
	*harness.Workload
	bystanders []corev1.Pod
}

func startKeeping(t *testing.T, replicas int32, options ...harness.BackendOption) keeping {
	t.Helper()
	w := newGuardedBackend(t, "keep", v1alpha1.ElectionSupervisor, replicas, append(options, harness.KeepCache(replicas),
		func(b *v1alpha1.KVCacheBackend) { b.Groups()[0].Image = env.Images.Store })...).StartWorkload(t)
	w.Client.Fill(t, handedKeys)
	w.WaitCondition(t, v1alpha1.ConditionHandoverReady, metav1.ConditionTrue, "")
	return keeping{w, append(w.MemberPods(t), w.Client.Pod)}
}

func (k keeping) survives(t *testing.T, what string, cause func(corev1.Pod)) {
	t.Helper()
	outcome := k.HandOver(t, cause)
	t.Logf("%s: %d keys in %s", what, outcome.Keys, outcome.Duration.Duration)
	k.requireWhole(t)
	if outcome.Keys < int64(handedKeys.Count) {
		t.Errorf("status counts %d keys", outcome.Keys)
	}
}

func (k keeping) requireWhole(t *testing.T) {
	t.Helper()
	k.WaitCondition(t, v1alpha1.ConditionRolloutComplete, metav1.ConditionTrue, "")
	k.WaitSettled(t)
	k.Client.RequireKeys(t, handedKeys)
	env.RequireUndisturbed(t, k.bystanders...)
	for _, event := range k.Events(t) {
		if event.Reason == "CacheLost" || event.Reason == "LeaderChanged" {
			t.Errorf("there is an Event %s: %s", event.Reason, event.Message)
		}
	}
}

func (k keeping) edit(t *testing.T, change harness.BackendOption) func(corev1.Pod) {
	return func(corev1.Pod) { k.Edit(t, change) }
}

func TestHandoverKeepsEveryKeyThroughUpdatesAndDeletions(t *testing.T) {
	t.Parallel()
	for _, replicas := range []int32{1, 2} {
		t.Run(fmt.Sprint(replicas), func(t *testing.T) {
			t.Parallel()
			k := startKeeping(t, replicas)
			harness.RequireRestricted(t, k.LeaderPods(t)...)
			k.survives(t, "a deleted Pod", k.DeleteLeader(t))
			k.survives(t, "new flags and resources", k.edit(t, func(b *v1alpha1.KVCacheBackend) {
				b.Leader().ExtraArgs = []string{"-client_ttl=20"}
				b.Leader().Resources.Requests[corev1.ResourceMemory] = resource.MustParse("200Mi")
			}))
			k.survives(t, "a new image", k.edit(t, harness.Image(env.Images.Lease)))
			k.survives(t, "a requested restart", func(corev1.Pod) {
				env.Kubectl(t, "rollout", "restart", "-n", harness.StoreNamespace, "deployment/"+base.LeaderName(k.Name))
			})
			k.Edit(t, harness.KeepCache(replicas+1))
			k.WaitStandbys(t, int(replicas))
			k.Edit(t, harness.KeepCache(1))
			k.requireWhole(t)

			membersAwaitEvent(t, k.Backend, "CacheKept", "keys were kept")
			requireMentions(t, "the operator's metrics", env.OperatorMetrics(t),
				fmt.Sprintf(`kvcache_operator_handovers_total{backend=%q,result="Kept"} 4`, k.Name), fmt.Sprintf(`backend_handover_kept{backend=%q} 1`, k.Name))
		})
	}
}

func TestHandoverKeepsEveryKeyThroughADrainAndAnOutageOfTheAPIServer(t *testing.T) {
	one, three := startKeeping(t, 1), startKeeping(t, 3)
	both := func(what string, cause func()) {
		one.survives(t, what+" at one replica", func(corev1.Pod) { three.survives(t, what+" at three", func(corev1.Pod) { cause() }) })
	}
	node := one.WaitServing(t).Spec.NodeName
	three.PrepareNodeLoss(t, node)
	both("a drain", func() { env.Drain(t, node)() })
	both("an outage", func() {
		env.StallAPIServer(t, time.Minute)
		env.WaitOperator(t)
	})
}

func TestHandoverSaysWhyItStartsEmpty(t *testing.T) {
	t.Parallel()
	k := startKeeping(t, 2, harness.Image(env.Images.Usual))
	if outcome := k.ChangeLeader(t, func(leader corev1.Pod) { env.KillContainer(t, leader) }); outcome.Kept || outcome.Reason != "PredecessorLost" {
		t.Errorf("after a kill, status has %+v", outcome)
	}
	k.Writer.WaitWriting(t)
	if left := k.Client.Readable(t, handedKeys); left > 0 {
		t.Errorf("%d keys are left", left)
	}
	membersAwaitEvent(t, k.Backend, "LeaderChanged", "PredecessorLost")
	membersAwaitEvent(t, k.Backend, "CacheLost", "Crashed")

	// A leader that waited for a successor here would outlast the test's patience.
	k.Edit(t, func(b *v1alpha1.KVCacheBackend) {
		harness.Election(v1alpha1.ElectionNone, 1)(b)
		b.Leader().Handover = ""
	})
	k.WaitCondition(t, v1alpha1.ConditionRolloutComplete, metav1.ConditionTrue, "")
	k.WaitReady(t)
	if handover := k.Get(t).Status.Handover; handover != nil {
		t.Errorf("an unelected leader has %+v", handover)
	}
}

// hostAGuest has a second member join, and leave again.
func hostAGuest(t *testing.T, backend *harness.Backend) {
	t.Helper()
	for _, groups := range [][]v1alpha1.MemberGroup{{harness.Group("guest", harness.OnNode(env.StableNode))}, nil} {
		backend.Edit(t, func(b *v1alpha1.KVCacheBackend) { b.Managed().Members = append(b.Groups()[:1], groups...) })
		backend.Wait(t, "the members to follow", func(b *v1alpha1.KVCacheBackend) error {
			if len(b.Status.Members) != 1+len(groups) {
				return fmt.Errorf("they are %+v", b.Status.Members)
			}
			return nil
		})
	}
}

func TestHandoverKeepsDiskOnlyKeysWhenAMemberLeavesAfterwards(t *testing.T) {
	t.Parallel()
	node := env.StableNode
	path := membersWritable(t, node, membersDirectory(t, node))
	backend := env.NewBackend(t, "keep-disk", harness.KeepCache(2), membersDisk(path, false))
	_, client := backend.NewTenant(t, "chat")
	membersWrite(t, client, 0, membersSpill)
	if backend.WaitCondition(t, v1alpha1.ConditionHandoverReady, metav1.ConditionTrue, "").Reason == v1alpha1.ReasonLogged {
		membersAwaitDisk(t, node, path, membersSpill)
	}
	backend.HandOver(t, backend.DeleteLeader(t))
	hostAGuest(t, backend)
	membersRead(t, client, membersSpill)
}

func TestHandoverLeavesTheStoreWholeAfterTenInARow(t *testing.T) {
	t.Parallel()
	backend := env.NewBackend(t, "ten", harness.KeepCache(3))
	binding, client := backend.NewTenant(t, "chat")
	client.Fill(t, handedKeys)
	charged, quotas := binding.Charged(t), backend.Quotas(t)
	for range 10 {
		backend.HandOver(t, backend.DeleteLeader(t))
	}
	backend.WaitReady(t)
	if after := binding.Charged(t); after != charged || !maps.Equal(backend.Quotas(t), quotas) {
		t.Errorf("the charge went from %d to %d, and the quotas from %v to %v", charged, after, quotas, backend.Quotas(t))
	}
	hostAGuest(t, backend)
	client.RequireKeys(t, handedKeys)

	binding.Delete(t)
	binding.WaitGone(t)
	backend.Wait(t, "the tenant to go, and all memory to be free", func(b *v1alpha1.KVCacheBackend) error {
		if capacity := b.Status.Capacity; capacity == nil || !capacity.Used.IsZero() || len(backend.Quotas(t)) > 0 {
			return fmt.Errorf("the capacity is %+v", capacity)
		}
		return nil
	})
	binding.Pool.Delete(t)
	backend.Delete(t)
	backend.WaitGone(t)
}

func TestHandoverWorksOnThePreviousRelease(t *testing.T) {
	t.Parallel()
	w := env.NewBackend(t, "keep-previous", harness.KeepCache(1), harness.Image(env.Images.Previous)).StartWorkload(t)
	w.Client.Fill(t, handedKeys)
	w.HandOver(t, w.DeleteLeader(t))
	w.Client.RequireKeys(t, handedKeys)
}

func TestDiskWritesAlwaysSurviveACrashAndAResizeAndNeverReachTheNextHolder(t *testing.T) {
	t.Parallel()
	node := env.StableNode
	path := membersWritable(t, node, membersDirectory(t, node))
	backend := env.NewBackend(t, "always", harness.Election(v1alpha1.ElectionSupervisor, 2), membersDisk(path, false),
		func(b *v1alpha1.KVCacheBackend) { b.Managed().DiskWrites = v1alpha1.DiskWritesAlways })
	binding, client := backend.NewTenant(t, "chat")
	// They take a fifth of the memory, so no eviction would move them.
	keys := harness.Keys{Prefix: "through", Count: 50, Bytes: 64 << 10}
	client.Fill(t, keys)
	membersAwaitDisk(t, node, path, keys.Count)

	leader := backend.WaitServing(t)
	env.KillContainer(t, leader)
	backend.WaitServing(t, leader)
	client.RequireKeys(t, keys)
	before := backend.MemberPods(t)
	backend.Edit(t, harness.Capacity("32Mi"))
	if backend.WaitReady(t); membersLeft(t, backend, before) > 0 {
		t.Fatal("the member was not restarted")
	}
	client.RequireKeys(t, keys)

	binding.Delete(t)
	binding.WaitGone(t)
	binding.Pool.NewBinding(t, "chat", "16Mi").NewClient(t).RequireMissing(t, keys.Prefix+"-0")
}

func TestHandoverHoldsARolloutWhoseStandbyCannotTakeOverUntilItIsToldToGoOn(t *testing.T) {
	t.Parallel()
	backend := env.NewBackend(t, "unfit", harness.KeepCache(1), harness.Image(env.Images.Usual))
	_, client := backend.NewTenant(t, "chat")
	client.Fill(t, handedKeys)
	leader := backend.WaitServing(t)
	backend.Edit(t, func(b *v1alpha1.KVCacheBackend) {
		b.Leader().ExtraEnv = []corev1.EnvVar{{Name: "GLOG_minloglevel", Value: "1"}}
	})
	held := backend.WaitCondition(t, v1alpha1.ConditionRolloutComplete, metav1.ConditionFalse, v1alpha1.ReasonSuccessorUnable)
	harness.Consistently(t, 10*time.Second, "the old leader", func() error {
		if serving := backend.WaitServing(t); serving.UID != leader.UID {
			return fmt.Errorf("%s serves", serving.Name)
		}
		return nil
	})
	client.RequireKeys(t, handedKeys)

	_, command, _ := strings.Cut(held.Message, ": kubectl ")
	if outcome := backend.ChangeLeader(t, func(corev1.Pod) { env.Kubectl(t, strings.Fields(command)...) }); outcome.Kept {
		t.Errorf("the new leader reports %+v", outcome)
	}
	requireMentions(t, "HandoverReady", backend.WaitCondition(t, v1alpha1.ConditionHandoverReady, metav1.ConditionFalse, v1alpha1.ReasonImageUnsupported).Message, "loses the keys")
	client.Fill(t, handedKeys)
}
