//go:build e2e

package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/tests/e2e/harness"
)

var movedKeys = harness.Keys{Prefix: "moved", Count: 200, Bytes: 64 << 10}

func requireAllKeys(t *testing.T, after string, clients ...*harness.Client) {
	t.Helper()
	for _, client := range clients {
		if got := client.Readable(t, movedKeys); got != movedKeys.Count {
			t.Fatalf("%d of %d keys can be read after %s", got, movedKeys.Count, after)
		}
	}
}

func TestMembersTakeEveryTeamsKeysWithThem(t *testing.T) {
	t.Parallel()
	backend := env.NewBackend(t, "moves", harness.OnEveryNode, harness.KeepCache(1))
	_, first := backend.NewInjectedClient(t, "32Mi")
	_, second := backend.NewInjectedClient(t, "32Mi")
	first.Fill(t, movedKeys)
	second.Fill(t, movedKeys)

	backend.ReplaceMembers(t, func() { backend.Edit(t, harness.Capacity("96Mi")) })
	requireAllKeys(t, "a resize", first, second)
	membersAwaitEvent(t, backend, "KeysMoved", "to the others")
	requireMentions(t, "the metrics", env.OperatorMetrics(t), fmt.Sprintf(`kvcache_operator_member_keys_total{backend=%q,result="moved"}`, backend.Name))

	backend.ReplaceMembers(t, func() {
		backend.Edit(t, func(b *v1alpha1.KVCacheBackend) { b.Groups()[0].Name, b.Groups()[0].NodeSelector = "renamed", nil })
	})
	requireAllKeys(t, "a new name for the group", first, second)

	backend.Edit(t, harness.MembersOn(env.StableNode))
	backend.WaitMembersOn(t, env.StableNode)
	requireAllKeys(t, "a narrower selector", first, second)
	backend.Wait(t, "the bytes on the last node", func(b *v1alpha1.KVCacheBackend) error {
		if used := b.Status.Members[0].Used; used == nil || used.Value() != int64(2*movedKeys.Count*movedKeys.Bytes) {
			return fmt.Errorf("they are %v", used)
		}
		return nil
	})

	requireMentions(t, "restart", harness.MustRun(t, "sh", "-c", `kubectl-kvcache restart "$0" --group renamed --yes 2>&1`, backend.Name), "will be lost, since no other member")
	membersAwaitEvent(t, backend, "KeysDropped", "dropped 400 because no other member could take them")
	if slices.ContainsFunc(backend.Events(t), func(e corev1.Event) bool { return e.Reason == "MemberLost" }) {
		t.Error("a member that stopped in good order counts as lost")
	}
}

func TestAFullStoreKeepsItsNewestKeysWhenAMemberLeaves(t *testing.T) {
	for name, image := range map[string]string{"Usual": env.Images.Usual, "0314": env.Images.Next} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			backend := env.NewBackend(t, "moves-full", harness.Image(image), harness.OnEveryNode, harness.KeepCache(1), harness.Capacity("32Mi"))
			_, client := backend.NewInjectedClient(t, "96Mi", harness.ClientImage(image))
			// Together they take 83% of three members, and the newer 42%.
			older, newer := harness.Keys{Prefix: "older", Count: 640, Bytes: 64 << 10}, harness.Keys{Prefix: "newer", Count: 640, Bytes: 64 << 10}
			client.Fill(t, older)
			client.Fill(t, newer)
			backend.Edit(t, env.MembersOnSpareNodes)
			backend.WaitMembersOn(t, env.SpareNodes...)
			if old, recent := client.Readable(t, older), client.Readable(t, newer); recent != newer.Count || old < older.Count/5 {
				t.Errorf("%d of the older keys and %d of the newer are left, of %d each", old, recent, older.Count)
			}
			membersAwaitEvent(t, backend, "KeysMoved", "the leader evicted")
		})
	}
}

// manyKeys take slowMembers some seconds to move.
var manyKeys = harness.Keys{Prefix: "many", Count: 6000, Bytes: 1024}

func slowMembers(b *v1alpha1.KVCacheBackend) {
	b.Groups()[0].Resources.Limits = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("300m")}
}

func beginMove(t *testing.T, backend *harness.Backend) {
	t.Helper()
	env.DeletePod(t, backend.MemberPods(t)[0])
	backend.Wait(t, "a move under way", func(b *v1alpha1.KVCacheBackend) error {
		if moves := b.Status.Moves; len(moves) != 1 || moves[0].MovedKeys == 0 {
			return fmt.Errorf("the moves are %+v", moves)
		}
		return nil
	})
}

func TestAMoveGoesOnUnderTheNextOperator(t *testing.T) {
	backend := env.NewBackend(t, "moves-heir", harness.OnEveryNode, slowMembers, env.MembersOnSpareNodes)
	_, client := backend.NewTenant(t, "chat")
	client.Fill(t, manyKeys)
	beginMove(t, backend)
	env.KillOperator(t)
	membersAwaitEvent(t, backend, "KeysMoved", "to the others")
	backend.WaitMembersOn(t, env.SpareNodes...)
	if got := client.Readable(t, manyKeys); got != manyKeys.Count {
		t.Errorf("%d of %d keys can be read", got, manyKeys.Count)
	}
}

func TestNoKeyComesBackAfterAFlushOrAReleaseInMidMove(t *testing.T) {
	t.Parallel()
	backend := env.NewBackend(t, "moves-flush", harness.OnEveryNode, slowMembers)
	flushed, first := backend.NewTenant(t, "flushed")
	released, second := backend.NewTenant(t, "released")
	first.Fill(t, manyKeys)
	second.Fill(t, manyKeys)
	beginMove(t, backend)
	released.Delete(t)
	requireMentions(t, "flush", harness.MustRun(t, "kubectl-kvcache", "flush", flushed.Name, "-n", flushed.Namespace, "--yes"), "is empty")
	backend.Wait(t, "the move and the release to end", func(b *v1alpha1.KVCacheBackend) error {
		if len(b.Status.Moves) > 0 || len(b.Status.Ledger.Releases) == 0 || len(b.Status.Ledger.PendingRemovals) > 0 {
			return errors.New("they go on")
		}
		return nil
	})
	backend.WaitReady(t)
	if back := first.Readable(t, manyKeys) + second.Readable(t, manyKeys); back > 0 {
		t.Errorf("%d keys can be read", back)
	}
}

func TestADrainWaitsForTheMoveAndACordonMovesNothing(t *testing.T) {
	backend := env.NewBackend(t, "drained", harness.OnEveryNode, func(b *v1alpha1.KVCacheBackend) {
		b.Leader().Affinity, b.Leader().NodeSelector = nil, harness.OnNode(env.StableNode)
	})
	_, client := backend.NewInjectedClient(t, "32Mi")
	client.Fill(t, movedKeys)
	all, members, sentinels := append([]string{env.StableNode}, env.SpareNodes...), backend.MemberPods(t), backend.WaitSentinels(t)
	harness.RequireRestricted(t, sentinels...)
	on := func(node string) corev1.Pod {
		sentinels := backend.WaitSentinels(t)
		return sentinels[slices.IndexFunc(sentinels, func(pod corev1.Pod) bool { return pod.Spec.NodeName == node })]
	}

	t.Log("neither a cordon nor a deleted sentinel is a drain")
	t.Cleanup(func() { env.Kubectl(t, "uncordon", env.SpareNodes[0]) })
	env.Kubectl(t, "cordon", env.SpareNodes[0])
	env.DeletePod(t, on(env.StableNode))
	backend.WaitSentinels(t)
	harness.Consistently(t, 3*time.Second, "all members to stay", func() error {
		if s := backend.Get(t).Status; len(s.Members) != len(all) || len(s.Moves)+len(s.DrainedNodes) > 0 {
			return fmt.Errorf("status has %+v and %v", s.Moves, s.DrainedNodes)
		}
		return nil
	})

	t.Log("two nodes at once")
	drains := make(chan error)
	for _, node := range env.SpareNodes {
		go func() { drains <- backend.TryDrain(t, node) }()
	}
	for range env.SpareNodes {
		if err := <-drains; err != nil {
			t.Fatal(err)
		}
	}
	if listed := backend.Admin(t, "GET", "/get_segments_detail", "").Body; bytes.Count(listed, []byte("segment_name")) != 1 {
		t.Errorf("the drains have ended while the leader lists %s", listed)
	}
	requireAllKeys(t, "the drains", client)
	backend.WaitCondition(t, v1alpha1.ConditionMembersMounted, metav1.ConditionTrue, "")
	requireMentions(t, "status", harness.MustRun(t, "kubectl-kvcache", "status", backend.Name), "Drained")

	t.Log("the drains are given up")
	env.Kubectl(t, append([]string{"uncordon"}, env.SpareNodes...)...)
	backend.WaitMembersOn(t, all...)
	env.RequireUndisturbed(t, members...)

	t.Log("an autoscaler taints the node, and evicts")
	sentinel := on(env.StableNode)
	t.Cleanup(func() { env.Kubectl(t, "taint", "node", env.StableNode, "karpenter.sh/disrupted-") })
	env.Kubectl(t, "taint", "node", env.StableNode, "karpenter.sh/disrupted:NoSchedule")
	env.Kubectl(t, "delete", "pod", "-n", sentinel.Namespace, sentinel.Name)
	backend.WaitMembersOn(t, env.SpareNodes...)
	requireAllKeys(t, "the autoscaler's drain", client)
}

func TestAMemberWaitsForTheReplacementOfOneThatHasJustLeft(t *testing.T) {
	t.Parallel()
	backend := env.NewBackend(t, "moves-turn", harness.OnEveryNode, env.MembersOnSpareNodes)
	_, client := backend.NewTenant(t, "chat")
	client.Fill(t, movedKeys)
	members := backend.MemberPods(t)
	backend.ReplaceMembers(t, func() {
		env.DeletePod(t, members[0])
		harness.Eventually(t, "the first to unmount", func() error {
			if listed := backend.Admin(t, "GET", "/get_segments_detail", "").Body; bytes.Contains(listed, []byte(members[0].Status.PodIP+":")) {
				return errors.New("it is listed")
			}
			return nil
		})
		env.DeletePod(t, members[1])
	})
	requireAllKeys(t, "two deletions in a row", client)
}

func TestAMoveEndsAtItsBound(t *testing.T) {
	t.Parallel()
	backend := env.NewBackend(t, "moves-bound", harness.OnEveryNode, env.MembersOnSpareNodes, func(b *v1alpha1.KVCacheBackend) {
		b.Managed().ScaleIn = &v1alpha1.ScaleIn{MoveTimeoutSeconds: new(int32(4))}
	})
	_, client := backend.NewTenant(t, "chat")
	client.Fill(t, movedKeys)
	members := backend.MemberPods(t)
	if grace := *backend.WaitSentinels(t)[0].Spec.TerminationGracePeriodSeconds; grace != 4 {
		t.Errorf("a drain would wait for %d s", grace)
	}
	if err := env.SignalContainer(members[1], "STOP"); err != nil {
		t.Fatal(err)
	}
	env.DeletePod(t, members[0])
	membersAwaitEvent(t, backend, "KeysDropped", "because scaleIn.moveTimeoutSeconds ran out")
}

func TestAMemberThatIsDeletedWhileItStartsStopsAtOnce(t *testing.T) {
	t.Parallel()
	// Its imports then take several seconds.
	backend := env.NewBackend(t, "early", func(b *v1alpha1.KVCacheBackend) {
		b.Groups()[0].Resources.Limits = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("50m")}
	})
	var member corev1.Pod
	harness.Eventually(t, "a member's container to start", func() error {
		for _, member = range backend.MemberPods(t) {
			if containers := member.Status.ContainerStatuses; len(containers) > 0 && containers[0].State.Running != nil {
				return nil
			}
		}
		return errors.New("none has")
	})
	if time.Duration(*member.Spec.TerminationGracePeriodSeconds)*time.Second < 2*harness.Patience {
		t.Fatal("the end of its grace period would pass for a stop")
	}
	env.DeletePod(t, member)
	env.WaitPodGone(t, member)
}

func TestAMemberThatIsStarvedOfCPUIsLeftAlive(t *testing.T) {
	t.Parallel()
	backend := env.NewBackend(t, "starved", func(b *v1alpha1.KVCacheBackend) {
		b.Groups()[0].Resources.Limits = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1")}
	})
	backend.WaitReady(t)
	member := backend.MemberPods(t)[0]
	env.Kubectl(t, "patch", "pod", "-n", member.Namespace, member.Name, "--subresource=resize",
		"-p", `{"spec":{"containers":[{"name":"member","resources":{"limits":{"cpu":"10m"}}}]}}`)
	harness.Eventually(t, "the new limit", func() error {
		if now := env.Refresh(t, member).Status.ContainerStatuses[0].Resources; now == nil || now.Limits.Cpu().MilliValue() != 10 {
			return fmt.Errorf("it has %v", now)
		}
		return nil
	})
	harness.Consistently(t, 40*time.Second, "the member to live", func() error { env.RequireUndisturbed(t, member); return nil })
}

func TestMembersWithADiskMoveTheirKeysAndAFullDiskIsReported(t *testing.T) {
	t.Parallel()
	path := membersWritable(t, env.SpareNodes[0], membersDirectory(t, env.SpareNodes[0]))
	membersShell(t, env.SpareNodes[1], `mkdir -p "$1"; mount -t tmpfs -o size=24m,uid=65532 small "$1"`, path)
	t.Cleanup(func() { membersShell(t, env.SpareNodes[1], `umount -l "$1"; rm -r "${1%/*}"`, path) })
	backend := env.NewBackend(t, "moves-disk", harness.OnEveryNode, harness.KeepCache(1), membersDisk(path, false), harness.Capacity("32Mi"), env.MembersOnSpareNodes)
	_, client := backend.NewTenant(t, "chat")
	client.Fill(t, movedKeys)
	requireMentions(t, "DiskSpace", backend.WaitCondition(t, v1alpha1.ConditionDiskSpace, metav1.ConditionFalse, "DiskFull").Message, env.SpareNodes[1])

	backend.Edit(t, harness.MembersOn(env.SpareNodes[0]))
	backend.WaitMembersOn(t, env.SpareNodes[0])
	requireAllKeys(t, "a member with a disk has left", client)
	backend.Wait(t, "the condition to go with the full disk", func(b *v1alpha1.KVCacheBackend) error {
		if slices.ContainsFunc(b.Status.Conditions, func(c metav1.Condition) bool { return c.Type == v1alpha1.ConditionDiskSpace }) {
			return errors.New("it stays")
		}
		return nil
	})
}
