// Package diagnose says why a Pod does not run, in Kubernetes' and the process's own words.
package diagnose

import (
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/objects"
	"github.com/kvcache-operator/kvcache-operator/render/tenants"
)

// Reasons for a condition that a Pod's fault has made False.
const (
	ReasonUnschedulable   = "Unschedulable"
	ReasonImagePullFailed = "ImagePullFailed"
	ReasonCannotStart     = "CannotStart"
	ReasonMountFailed     = "MountFailed"
	ReasonOOMKilled       = "OOMKilled"
	ReasonCrashing        = "Crashing"
	ReasonEvicted         = "Evicted"
	ReasonPodRefused      = "PodRefused"
)

// Problem is a fault that waiting is unlikely to cure.
type Problem struct {
	Reason  string
	Message string
	// Output is the whole termination message of a container that exited.
	Output string
}

// Pod returns a Pod's problem, given the Warning Events about it. A Pod that is ready, terminating
// or merely starting has none.
func Pod(pod *corev1.Pod, warnings []*corev1.Event) (Problem, bool) {
	if pod.DeletionTimestamp != nil || objects.PodReady(pod) {
		return Problem{}, false
	}
	if scheduled := condition(pod, corev1.PodScheduled); scheduled.Reason == corev1.PodReasonUnschedulable {
		return problem(ReasonUnschedulable, pod, "cannot be scheduled", scheduled.Message), true
	}
	if pod.Status.Phase == corev1.PodFailed && pod.Status.Reason != "" {
		return problem(ReasonEvicted, pod, "was ended by its node ("+pod.Status.Reason+")", pod.Status.Message), true
	}
	containers := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
	for _, container := range containers {
		if found, ok := containerProblem(pod, container); ok {
			return found, true
		}
	}
	started := slices.ContainsFunc(containers, func(c corev1.ContainerStatus) bool { return c.State.Waiting == nil })
	// A busy kubelet reports its own cache of a ConfigMap or Secret as a failed mount, and retries at once.
	if mount := latest(warnings, "FailedMount"); mount != nil && !started && !strings.Contains(mount.Message, "failed to sync") {
		return problem(ReasonMountFailed, pod, "cannot mount a volume", mount.Message), true
	}
	return Problem{}, false
}

// ReplicaSet returns the API server's refusal of a ReplicaSet's Pods, as by a quota or Pod Security.
func ReplicaSet(set *appsv1.ReplicaSet) (Problem, bool) {
	for _, c := range set.Status.Conditions {
		if c.Type == appsv1.ReplicaSetReplicaFailure && c.Status == corev1.ConditionTrue {
			return Problem{Reason: ReasonPodRefused, Message: Refusal(c.Message)}, true
		}
	}
	return Problem{}, false
}

// DaemonSet returns the API server's refusal of a DaemonSet's Pods, which only Events record.
func DaemonSet(set *appsv1.DaemonSet, warnings []*corev1.Event) (Problem, bool) {
	refusal := latest(warnings, "FailedCreate")
	if refusal == nil || set.Status.CurrentNumberScheduled >= set.Status.DesiredNumberScheduled {
		return Problem{}, false
	}
	return Problem{Reason: ReasonPodRefused, Message: Refusal(refusal.Message)}, true
}

// Refusal adds the remedy to the API server's words on a refused Pod, where there is one.
func Refusal(words string) string {
	if strings.Contains(words, "violates PodSecurity") {
		return "disks, hostPaths and fabrics need the chart's store.podSecurity=privileged. " + words
	}
	return words
}

// tokenLifetime is how long the kubelet may leave a Pod with a token before it fetches another.
const tokenLifetime = time.Hour

// TokenVoided reports whether a Pod's token, if it has one, died with an earlier ServiceAccount than the
// one that was made at accountMade, and may not have been replaced yet.
func TokenVoided(pod *corev1.Pod, accountMade, now time.Time) bool {
	return pod.CreationTimestamp.Time.Before(accountMade) && now.Sub(accountMade) <= tokenLifetime
}

func containerProblem(pod *corev1.Pod, container corev1.ContainerStatus) (Problem, bool) {
	if waiting := container.State.Waiting; waiting != nil {
		switch waiting.Reason {
		case "ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName",
			"ImageInspectError", "RegistryUnavailable", "SignatureValidationFailed":
			return problem(ReasonImagePullFailed, pod, "cannot pull "+container.Image, waiting.Message), true
		case "CreateContainerConfigError", "CreateContainerError", "RunContainerError":
			return problem(ReasonCannotStart, pod, "cannot start container "+container.Name, waiting.Message), true
		}
	}
	exit := objects.LastExit(container)
	if exit == nil || container.Ready {
		return Problem{}, false
	}
	if exit.Reason == "OOMKilled" {
		return problem(ReasonOOMKilled, pod, "was OOMKilled", "raise its memory limit, or lower what it is asked to hold"), true
	}
	// One exit is an accident that the kubelet mends at once.
	if container.RestartCount == 0 || container.State.Running != nil || exit.ExitCode == 0 {
		return Problem{}, false
	}
	found := problem(ReasonCrashing, pod, fmt.Sprintf("exits with code %d", exit.ExitCode), lastLines(tenants.Public(exit.Message)))
	found.Output = exit.Message
	return found, true
}

func problem(reason string, pod *corev1.Pod, what, words string) Problem {
	message := "Pod " + pod.Name + " " + what
	if words != "" {
		message += ": " + words
	}
	return Problem{Reason: reason, Message: message}
}

func condition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, c := range pod.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return corev1.PodCondition{}
}

func latest(warnings []*corev1.Event, reason string) *corev1.Event {
	var last *corev1.Event
	for _, event := range warnings {
		if event.Reason == reason && (last == nil || !event.LastTimestamp.Before(&last.LastTimestamp)) {
			last = event
		}
	}
	return last
}

func lastLines(output string) string {
	const keep = 3
	lines := strings.Split(strings.TrimSpace(output), "\n")
	return strings.Join(lines[max(len(lines)-keep, 0):], " | ")
}
