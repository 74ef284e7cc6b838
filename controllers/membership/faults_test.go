package membership

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/children"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
)

const failedStart = `E1225 07:22:15.774178  8473 client_buffer_allocation.cpp:63] Total size must be at least 16777216
E1225 07:22:15.774179  8473 real_client.cpp:1020] Failed to allocate segment memory
Traceback (most recent call last):
RuntimeError: Failed to start store service`

func diskScene(size int) *scene {
	return settledScene(size, v1alpha1.MemberGroup{
		Name: "m", CapacityPerMember: resource.MustParse("1Gi"), LocalDisks: []v1alpha1.LocalDisk{{Path: "/mnt/kv"}},
	})
}

func (s *scene) checkDisk(name, message string) {
	s.pod(name).Status.InitContainerStatuses = []corev1.ContainerStatus{{
		Name: memberrender.DiskCheckContainer, State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Message: message}},
	}}
}

func TestMembersMountedNamesTheFault(t *testing.T) {
	for name, c := range map[string]struct {
		disturb     func(*scene)
		want, words string
	}{
		"starting": {func(s *scene) { s.stop("m-0") }, "False/Starting", "1 of 2"},
		"unschedulable": {func(s *scene) {
			s.stop("m-0")
			s.pod("m-0").Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Reason: corev1.PodReasonUnschedulable, Message: "Insufficient memory"}}
		}, "False/Unschedulable", "Insufficient memory"},
		"crashing":      {func(s *scene) { s.crash("m-0", "no module named mooncake") }, "False/Crashing", "no module named mooncake"},
		"out of memory": {func(s *scene) { s.crash("m-0", "").LastTerminationState.Terminated.Reason = "OOMKilled" }, "False/OOMKilled", "m-0"},
		"failing to start, while it tries again": {func(s *scene) {
			s.crash("m-0", failedStart).State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Time{Time: s.now}}}
		}, "False/Crashing", "Failed to allocate segment memory"},
		"failing to start, with the cause cut off": {func(s *scene) { s.crash("m-0", gaveUpStarting) }, "False/Crashing", "TENANT_NOT_REGISTERED"},
		"exited for want of a leader": {func(s *scene) {
			s.crash("m-0", failedStart)
			s.snapshot.Leader = nil
		}, "False/WaitingForLeader", "no leader"},
		"exited before the leader served": {func(s *scene) {
			s.crash("m-0", failedStart)
			s.backend.Status.Leader.Since.Time = s.now
		}, "False/Starting", "1 of 2"},
		"unmounted": {func(s *scene) { s.unmount("m-1") }, "False/NotMounted", "m-1 on node node-m-1"},
		"remounting": {func(s *scene) {
			s.unmount("m-1")
			s.snapshot.Leader.Since = s.now.Add(-time.Second)
		}, "False/Starting", "1 of 2"},
		"unmounted before the operator restarted": {func(s *scene) {
			s.unmount("m-1")
			s.publish()
			s.snapshot.Leader.Since = s.now
		}, "False/NotMounted", "m-1"},
		"no node": {func(s *scene) {
			s.backend.Groups()[0].NodeSelector = map[string]string{"pool": "gone"}
			s.apply(0)
		}, "False/NoMatchingNodes", "pool=gone"},
		"Pods refused": {func(s *scene) {
			s.events[s.sets[0].UID] = []*corev1.Event{{Reason: "FailedCreate", Message: "exceeded quota"}}
			s.apply(3)
		}, "False/PodRefused", "exceeded quota"},
		"Pods refused long ago": {func(s *scene) {
			s.events[s.sets[0].UID] = []*corev1.Event{{Reason: "FailedCreate", LastTimestamp: metav1.Time{Time: longAgo}}}
			s.pod("m-0").CreationTimestamp.Time = s.now
			s.apply(3)
		}, "False/Starting", "2 of 3"},
		"name taken": {func(s *scene) { s.ensureErr = &children.ForeignError{Kind: "DaemonSet"} }, "False/ForeignObject", "DaemonSet"},
		"directory missing": {func(s *scene) {
			s.stop("m-0")
			s.events["m-0"] = []*corev1.Event{{Reason: "FailedMount", Message: `MountVolume.SetUp failed for volume "disk" : hostPath type check failed`}}
		}, "False/DiskMissing", `"/mnt/kv" on node node-m-0 is missing; create it`},
		"directory unwritable": {func(s *scene) {
			s.stop("m-0")
			s.checkDisk("m-0", "not writable by uid 65532\n")
		}, "False/DiskUnwritable", "uid 65532; chown"},
		"unknown tenant": {func(s *scene) { s.crash("m-0", "TENANT_NOT_REGISTERED\n"+failedStart) }, "False/DiskHoldsUnknownTenant", "empty the directory"},
	} {
		t.Run(name, func(t *testing.T) {
			s := diskScene(2)
			c.disturb(s)
			s.expect(t, mountedKind, c.want, c.words)
		})
	}
}

func TestTierWasEmptyGivesOneVerdict(t *testing.T) {
	const kind = v1alpha1.ConditionTierWasEmpty
	s := diskScene(2)
	s.checkDisk("m-0", memberrender.DiskEmpty)
	s.expect(t, kind, "Unknown/Starting")
	s.checkDisk("m-1", memberrender.DiskEmpty)
	s.expect(t, kind, "True/Empty")
	s.checkDisk("m-1", memberrender.DiskHasContent)
	s.expect(t, kind, "True/Empty")

	s = diskScene(2)
	s.checkDisk("m-1", memberrender.DiskHasContent)
	s.expect(t, kind, "False/OldContent", "node-m-1")
	s.remove("m-1")
	s.expect(t, kind, "False/OldContent", "node-m-1")
}
