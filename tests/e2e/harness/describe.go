package harness

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func summary(pod corev1.Pod) string {
	text := fmt.Sprintf("%s on %q at %q is %s", pod.Name, pod.Spec.NodeName, pod.Status.PodIP, pod.Status.Phase)
	if pod.DeletionTimestamp != nil {
		text += ", terminating"
	}
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		text += fmt.Sprintf("; %s ready=%t restarts=%d", c.Name, c.Ready, c.RestartCount)
		if waiting := c.State.Waiting; waiting != nil {
			text += fmt.Sprintf(" (%s: %s)", waiting.Reason, waiting.Message)
		}
		if last := c.LastTerminationState.Terminated; last != nil {
			text += fmt.Sprintf(" (last exit %d: %s)", last.ExitCode, lastLines(last.Message, 3))
		}
	}
	return text
}

func lastLines(text string, count int) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	lines = lines[max(0, len(lines)-count):]
	for i, line := range lines {
		lines[i] = line[:min(len(line), 400)]
	}
	return strings.Join(lines, "\n")
}

// Logs returns the end of the log of a Pod's first container, or why it cannot be read.
func (e *Env) Logs(pod corev1.Pod) string {
	ctx, cancel := context.WithTimeout(context.Background(), 5*requestTimeout)
	defer cancel()
	lines := int64(2000)
	options := &corev1.PodLogOptions{Container: pod.Spec.Containers[0].Name, TailLines: &lines}
	text, err := e.Kube.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, options).DoRaw(ctx)
	if err != nil {
		return "no log: " + err.Error()
	}
	return string(text)
}

// Events lists, from every namespace, the Events of objects whose name starts with the backend's.
func (b *Backend) Events(t testing.TB) []corev1.Event {
	t.Helper()
	list, err := b.env.Kube.CoreV1().Events("").List(context.Background(), metav1.ListOptions{})
	check(t, "listing Events", err)
	events := slices.DeleteFunc(list.Items, func(e corev1.Event) bool { return !strings.HasPrefix(e.InvolvedObject.Name, b.Name) })
	slices.SortStableFunc(events, func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) })
	return events
}

func (b *Backend) describePods(t testing.TB) {
	var text strings.Builder
	pods, _ := b.listPods(context.Background(), "")
	for _, pod := range pods {
		fmt.Fprintf(&text, "--- %s\n%s\n", summary(pod), lastLines(b.env.Logs(pod), 12))
	}
	text.WriteString("--- Events\n")
	for _, event := range b.Events(t) {
		if event.Type == corev1.EventTypeWarning || event.InvolvedObject.Kind != "Pod" {
			fmt.Fprintf(&text, "%s %s %s: %s\n", event.LastTimestamp.Format("15:04:05"), event.InvolvedObject.Name, event.Reason, event.Message)
		}
	}
	operators, _ := b.env.operatorPods()
	for _, pod := range operators {
		lines := slices.DeleteFunc(strings.Split(b.env.Logs(pod), "\n"), func(line string) bool { return !strings.Contains(line, b.Name) })
		fmt.Fprintf(&text, "--- %s\n%s\n", summary(pod), lastLines(strings.Join(lines, "\n"), 30))
	}
	t.Logf("around %s:\n%s", b.Name, &text)
}
