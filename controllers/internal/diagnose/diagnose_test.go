package diagnose

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAPodsProblemIsGivenInItsOwnWords(t *testing.T) {
	waiting := func(reason, message string) corev1.ContainerState {
		return corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}}
	}
	ended := func(reason string, code int32, message string) corev1.ContainerState {
		return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: reason, ExitCode: code, Message: message}}
	}
	running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
	container := func(restarts int32, state, last corev1.ContainerState) corev1.PodStatus {
		return corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{
			{Name: "c", Image: "img", RestartCount: restarts, State: state, LastTerminationState: last},
		}}
	}
	mount := []*corev1.Event{{Reason: "FailedMount", Message: "not a directory"}}
	var none corev1.ContainerState

	for name, c := range map[string]struct {
		status          corev1.PodStatus
		warnings        []*corev1.Event
		reason, message string
	}{
		"starting":                {status: container(0, waiting("ContainerCreating", ""), none)},
		"killed once":             {status: container(0, ended("Error", 137, ""), none)},
		"running after a crash":   {status: container(3, running, ended("Error", 1, "old"))},
		"running after a mistake": {status: container(0, running, none), warnings: mount},
		"a kubelet with a cold cache": {
			status:   container(0, waiting("ContainerCreating", ""), none),
			warnings: []*corev1.Event{{Reason: "FailedMount", Message: "failed to sync configmap cache: timed out waiting for the condition"}},
		},
		"unschedulable": {
			status: corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodScheduled, Reason: "Unschedulable", Message: "0/3 nodes"}}},
			reason: ReasonUnschedulable, message: "Pod p cannot be scheduled: 0/3 nodes",
		},
		"bad image": {
			status: container(0, waiting("ImagePullBackOff", "not found"), none),
			reason: ReasonImagePullFailed, message: "Pod p cannot pull img: not found",
		},
		"short image name": {
			status: container(0, waiting("ImageInspectError", "short name mode is enforcing"), none),
			reason: ReasonImagePullFailed, message: "Pod p cannot pull img: short name mode is enforcing",
		},
		"crash loop": {
			status: container(2, waiting("CrashLoopBackOff", ""), ended("Error", 1, "1\n2\n3\n4\n")),
			reason: ReasonCrashing, message: "Pod p exits with code 1: 2 | 3 | 4",
		},
		"out of memory": {
			status: container(0, ended("OOMKilled", 137, ""), none),
			reason: ReasonOOMKilled, message: "Pod p was OOMKilled: raise its memory limit, or lower what it is asked to hold",
		},
		"missing directory": {
			status: container(0, waiting("ContainerCreating", ""), none), warnings: mount,
			reason: ReasonMountFailed, message: "Pod p cannot mount a volume: not a directory",
		},
	} {
		got, found := Pod(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "p"}, Status: c.status}, c.warnings)
		if found != (c.reason != "") || got.Reason != c.reason || got.Message != c.message {
			t.Errorf("%s: got %+v, want %s: %s", name, got, c.reason, c.message)
		}
	}
}

func TestADaemonSetsRefusalCountsOnlyWhilePodsAreMissing(t *testing.T) {
	refusal := []*corev1.Event{{Reason: "FailedCreate", Message: "violates PodSecurity"}}
	set := &appsv1.DaemonSet{Status: appsv1.DaemonSetStatus{DesiredNumberScheduled: 2, CurrentNumberScheduled: 1}}
	if got, found := DaemonSet(set, refusal); !found || !strings.HasSuffix(got.Message, "store.podSecurity=privileged. violates PodSecurity") {
		t.Errorf("with a Pod missing: got %+v", got)
	}
	set.Status.CurrentNumberScheduled = 2
	if got, found := DaemonSet(set, refusal); found {
		t.Errorf("with every Pod made: got %+v", got)
	}
}
