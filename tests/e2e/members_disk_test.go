//go:build e2e

package e2e

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/tests/e2e/harness"
)

const (
	membersDiskCapacity = 64 << 20
	// membersSpill is how many values of 1 MiB fill a member's memory one and a half times.
	membersSpill = 24
)

// membersShell runs a script on a node, with the path as its first argument.
func membersShell(t *testing.T, node, script, path string) string {
	t.Helper()
	return strings.TrimSpace(env.NodeExec(t, node, "sh", "-ec", script, "sh", path))
}

// membersDirectory names a directory that does not exist yet, in a parent that is the test's own.
func membersDirectory(t *testing.T, node string) string {
	t.Helper()
	parent := "/var/lib/" + harness.UniqueName("e2e-disk")
	membersShell(t, node, `mkdir "$1"`, parent)
	t.Cleanup(func() { membersShell(t, node, `rm -rf "$1"`, parent) })
	return parent + `/it's "a" $(HOME) $PATH disk`
}

func membersWritable(t *testing.T, node, path string) string {
	t.Helper()
	membersShell(t, node, `mkdir -p "$1"; chown 65532 "$1"`, path)
	return path
}

func membersDisk(path string, clean bool) harness.BackendOption {
	return func(b *v1alpha1.KVCacheBackend) {
		// A value that was just read stays in memory for this long.
		b.Leader().ExtraArgs = []string{"-default_kv_lease_ttl=3000"}
		b.Groups()[0].CapacityPerMember = resource.MustParse("16Mi")
		b.Groups()[0].LocalDisks = []v1alpha1.LocalDisk{{Path: path, Capacity: new(v1alpha1.Size(membersDiskCapacity)), CleanAfterDelete: clean}}
	}
}

func membersValue(i int) (key string, value []byte) {
	return fmt.Sprint("key-", i), bytes.Repeat(fmt.Appendf(nil, "%08d", i), 1<<17)
}

func membersWrite(t *testing.T, client *harness.Client, from, to int) {
	t.Helper()
	for i := from; i < to; i++ {
		key, value := membersValue(i)
		client.Put(t, key, value)
	}
}

// membersAwaitDisk waits for values that are written through. One that still waits when the leader changes stays in memory alone.
func membersAwaitDisk(t *testing.T, node, path string, count int) {
	t.Helper()
	harness.Eventually(t, fmt.Sprint(count, " values to reach disk"), func() error {
		if files := membersShell(t, node, `ls "$1" | grep -c meta || :`, path); files != fmt.Sprint(count) {
			return fmt.Errorf("%s have", files)
		}
		return nil
	})
}

// membersRead reads back the first values. Of membersSpill values, the first four cannot be in memory alone.
func membersRead(t *testing.T, client *harness.Client, count int) {
	t.Helper()
	for i := range count {
		key, value := membersValue(i)
		client.RequireValue(t, key, value)
	}
}

// membersRestart has the operator restart the member, and reads until the old registration must have expired.
func membersRestart(t *testing.T, backend *harness.Backend, client *harness.Client) {
	t.Helper()
	before := backend.MemberPods(t)
	backend.Edit(t, func(b *v1alpha1.KVCacheBackend) {
		b.Groups()[0].ExtraEnv = []corev1.EnvVar{{Name: "RESTART", Value: "1"}}
	})
	backend.WaitReady(t)
	if membersLeft(t, backend, before) > 0 {
		t.Fatal("the member was not restarted")
	}
	membersRead(t, client, 4)
	harness.Consistently(t, 12*time.Second, "the disk keys' registration", func() error {
		if code := client.Exists(t, "key-0"); code == 0 {
			return fmt.Errorf("exists answers %d", code)
		}
		return nil
	})
}

func TestMembersKeepDiskKeysThroughRestartsAndARelease(t *testing.T) {
	t.Parallel()
	node := env.StableNode
	path := membersWritable(t, node, membersDirectory(t, node))
	backend := env.NewBackend(t, "disk", membersDisk(path, true))
	pool := backend.NewPool(t, "64Mi")
	staying, leaving := pool.NewBinding(t, "staying", "32Mi"), pool.NewBinding(t, "leaving", "32Mi")
	staying.WaitReady(t)
	leaving.WaitReady(t)
	backend.WaitCondition(t, v1alpha1.ConditionTierWasEmpty, metav1.ConditionTrue, "")
	client := staying.NewClient(t)
	membersWrite(t, leaving.NewClient(t), 0, 10)
	membersWrite(t, client, 0, membersSpill)
	membersRead(t, client, membersSpill)
	backend.WaitCondition(t, v1alpha1.ConditionPoolWrites, metav1.ConditionTrue, "")

	leaving.Delete(t)
	leaving.WaitGone(t)
	leader := backend.WaitServing(t)
	env.DeletePod(t, leader)
	leader = backend.WaitServing(t, leader)
	membersRead(t, client, 4)

	membersRestart(t, backend, client)
	if !strings.Contains(env.Logs(leader), "unmount_local_disk_segment_by_request") {
		t.Error("the member did not deregister its disk before it stopped")
	}
	backend.WaitCondition(t, v1alpha1.ConditionTierWasEmpty, metav1.ConditionTrue, "")

	membersWrite(t, client, membersSpill, 3*membersSpill)
	used, err := strconv.Atoi(strings.Fields(membersShell(t, node, `du -sk "$1"`, path))[0])
	if err != nil || used<<10 > membersDiskCapacity || used<<10 < membersDiskCapacity/2 {
		t.Errorf("the tier takes %d KiB of its %d (%v)", used, membersDiskCapacity>>10, err)
	}

	membersShell(t, node, `cd "$1"; mkdir ../beside nested; touch ../beside/1.bucket nested/2.bucket notes; ln -s ../beside/1.bucket 3.bucket`, path)
	staying.Delete(t)
	pool.Delete(t)
	backend.Delete(t)
	backend.WaitGone(t)
	if left := membersShell(t, node, `cd "$1"; find . ../beside ! -type d | LC_ALL=C sort`, path); left != "../beside/1.bucket\n./3.bucket\n./nested/2.bucket\n./notes" {
		t.Errorf("the directory and its neighbour hold:\n%s", left)
	}
}

func TestMembersWithoutADeregisterRouteKeepDiskKeysToo(t *testing.T) {
	t.Parallel()
	node := env.StableNode
	path := membersDirectory(t, node)
	target := membersWritable(t, node, path+" target")
	membersShell(t, node, `ln -s "$1 target" "$1"`, path)
	backend := env.NewBackend(t, "outwait", harness.Image(env.Images.Previous), membersDisk(path, true), func(b *v1alpha1.KVCacheBackend) {
		b.Leader().MultiTenancy = new(false)
	})
	backend.WaitReady(t)
	client := backend.NewClient(t, "", harness.ClientImage(env.Images.Previous))
	membersWrite(t, client, 0, membersSpill)
	membersRestart(t, backend, client)

	backend.Delete(t)
	backend.WaitGone(t)
	membersAwaitEvent(t, backend, "DiskNotCleaned", "symbolic link")
	if membersShell(t, node, `ls "$1"`, target) == "" {
		t.Error("the cleaner followed the link")
	}
}

func TestMembersReportEachFaultOfADirectoryWithItsRemedy(t *testing.T) {
	t.Parallel()
	node := env.StableNode
	path := membersDirectory(t, node)
	first := env.NewBackend(t, "first", membersDisk(path, false))
	first.Wait(t, "a missing directory", membersDegraded("DiskMissing", "create it"))
	membersShell(t, node, `mkdir "$1"`, path)
	first.Wait(t, "an unwritable directory", membersDegraded("DiskUnwritable", "chown"))
	membersWritable(t, node, path)
	binding, client := first.NewTenant(t, "former")
	membersWrite(t, client, 0, membersSpill)
	binding.Delete(t)
	binding.Pool.Delete(t)
	first.Delete(t)
	first.WaitGone(t)

	files := membersShell(t, node, `ls "$1"`, path)
	second := env.NewBackend(t, "second", membersDisk(path, true))
	second.WaitCondition(t, v1alpha1.ConditionTierWasEmpty, metav1.ConditionFalse, "OldContent")
	second.Wait(t, "another tenant's keys", membersDegraded("DiskHoldsUnknownTenant", "empty the directory"))
	second.Delete(t)
	second.WaitGone(t)
	membersAwaitEvent(t, second, "DiskNotCleaned", "were there before this backend")

	t.Log("a backend of the first one's name finds its ledger, so its member starts")
	again := env.NewBackend(t, "", membersDisk(path, true), func(b *v1alpha1.KVCacheBackend) { b.Name = first.Name })
	_, client = again.NewTenant(t, "former")
	client.RequireMissing(t, "key-0")
	if left := membersShell(t, node, `ls "$1"`, path); left != files {
		t.Errorf("the first backend's files were\n%s\nand are\n%s", files, left)
	}
}

func TestMembersWithoutADiskKeepTakingWritesOnABackendWithADiskTier(t *testing.T) {
	t.Parallel()
	node := env.StableNode
	backend := env.NewBackend(t, "mixed", membersDisk(membersWritable(t, node, membersDirectory(t, node)), false), func(b *v1alpha1.KVCacheBackend) {
		b.Groups()[0].NodeSelector = map[string]string{"pool": "later"}
		b.Managed().Members = append(b.Groups(), harness.Group("plain", harness.OnNode(node)))
	})
	binding := backend.NewPool(t, "8Mi").NewBinding(t, "chat", "8Mi")
	binding.WaitReady(t)
	client := binding.NewClient(t)
	membersWrite(t, client, 0, membersSpill)
	key, value := membersValue(membersSpill - 1)
	client.RequireValue(t, key, value)
}

func TestMembersWithADiskStopWhileTheLeaderIsDown(t *testing.T) {
	t.Parallel()
	node := env.StableNode
	backend := env.NewBackend(t, "stop", membersDisk(membersWritable(t, node, membersDirectory(t, node)), false))
	backend.WaitReady(t)
	member := backend.MemberPods(t)[0]
	backend.Edit(t, func(b *v1alpha1.KVCacheBackend) { b.Leader().NodeSelector = map[string]string{"pool": "absent"} })
	backend.WaitCondition(t, v1alpha1.ConditionLeaderAvailable, metav1.ConditionFalse, "Unschedulable")

	env.DeletePod(t, member)
	env.WaitPodGone(t, member)
}

func TestMembersOnASilentNodeDoNotHoldUpADeletion(t *testing.T) {
	node := env.SpareNodes[0]
	path := membersWritable(t, node, membersDirectory(t, node))
	backend := env.NewBackend(t, "silent", membersDisk(path, true), func(b *v1alpha1.KVCacheBackend) {
		b.Leader().Affinity, b.Leader().NodeSelector = nil, harness.OnNode(env.StableNode)
		b.Groups()[0].NodeSelector = harness.OnNode(node)
	})
	backend.WaitReady(t)

	env.CutNode(t, node)
	backend.Delete(t)
	backend.WaitGone(t)
	membersAwaitEvent(t, backend, "DiskNotCleaned", "on node "+node+": the node is unreachable")
	if left := backend.Pods(t); len(left) > 0 {
		t.Errorf("%s outlived its backend", left[0].Name)
	}
}
