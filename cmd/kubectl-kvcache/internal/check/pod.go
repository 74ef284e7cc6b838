package check

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/render/engine"
)

// newPod returns a Pod that only waits. Admission gives it the Binding's settings, and an image if it has none.
func (c Checker) newPod(binding, image string) *corev1.Pod {
	const lifeSeconds = 90
	resources := func(cpu string) corev1.ResourceList {
		return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu), corev1.ResourceMemory: resource.MustParse("256Mi")}
	}
	// Admission adds the user, unless the platform does.
	security := base.PodInputs{PlatformAssignsUser: true}.PodSecurity()
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: c.Namespace, Name: marker + "-" + rand.String(8),
			Labels: map[string]string{v1alpha1.LabelInject: "true"},
			Annotations: map[string]string{
				v1alpha1.AnnotationBinding: binding, v1alpha1.AnnotationEngine: "Generic", v1alpha1.AnnotationContainer: "check", engine.AnnotationCheck: "",
			},
		},
		Spec: corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyNever, ActiveDeadlineSeconds: new(int64(lifeSeconds)), TerminationGracePeriodSeconds: new(int64(0)),
			AutomountServiceAccountToken: new(false), EnableServiceLinks: new(false), SecurityContext: security,
			Containers: []corev1.Container{{
				Name: "check", Image: image, ImagePullPolicy: corev1.PullIfNotPresent,
				Command:         []string{"python3", "-c", fmt.Sprintf("import time; time.sleep(%d)", lifeSeconds)},
				Resources:       corev1.ResourceRequirements{Requests: resources("100m"), Limits: resources("1")},
				SecurityContext: base.RestrictedContainer(),
			}},
		},
	}
}

func rosterOf(pod *corev1.Pod) (roster engine.Roster, err error) {
	if json.Unmarshal([]byte(pod.Annotations[engine.AnnotationCheck]), &roster) != nil {
		return roster, errors.New("the operator's webhook did not name the store's members")
	}
	return roster, nil
}

// dryRun learns the members, and what a new Pod would be told, from a Pod that is never stored.
func (c Checker) dryRun(ctx context.Context, pod *corev1.Pod, report *Report) (roster engine.Roster) {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	fresh := c.newPod(pod.Annotations[v1alpha1.AnnotationBinding], containerOf(pod).Image)
	fresh, err := c.Kube.CoreV1().Pods(c.Namespace).Create(ctx, fresh, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if err == nil {
		roster, err = rosterOf(fresh)
	}
	if err != nil {
		report.Warnings = append(report.Warnings, "the members' names come from a dry run of a new Pod, which failed: "+err.Error())
		return roster
	}
	// The comparison with other Pods covers the scope and the guard.
	now, then := engine.InjectedInto(fresh), engine.InjectedInto(pod)
	then.ScopedByModel, then.Guarded = nil, true
	stale, cutOff := then.Stale(engine.Target{Address: now.Address, Protocol: now.Protocol, Tenant: now.Tenant, IPv6: *now.IPv6})
	if cutOff {
		report.fail(stepSettings, "a new Pod would get another "+strings.Join(stale, " and "), remedyReplace)
	}
	return roster
}

func refused(err error) bool {
	var status apierrors.APIStatus
	return errors.As(err, &status) && status.Status().Code < 500
}

func (c Checker) awaitRunning(ctx context.Context, pod *corev1.Pod, report *Report) *corev1.Pod {
	_ = wait.PollUntilContextTimeout(ctx, 250*time.Millisecond, startPatience, false, func(ctx context.Context) (bool, error) {
		live, err := c.Kube.CoreV1().Pods(pod.Namespace).Get(ctx, pod.Name, metav1.GetOptions{})
		if err == nil {
			pod = live
		}
		state := notRunning(pod)
		return state == "" || base.PodFinished(pod) || strings.HasPrefix(state, "ErrImage"), nil
	})
	if state := notRunning(pod); state != "" {
		report.fail(stepStart, fmt.Sprintf("a Pod with the image %s did not start: %s", containerOf(pod).Image, state), remedyStart)
		return nil
	}
	return pod
}

// remove also runs after an interrupt.
func (c Checker) remove(ctx context.Context, pod *corev1.Pod, report *Report) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanPatience)
	defer cancel()
	if err := c.Kube.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
		report.Warnings = append(report.Warnings, fmt.Sprintf("Pod %s may be left, though it ends by itself: %v", pod.Name, err))
	}
}

func containerOf(pod *corev1.Pod) *corev1.Container {
	for i, container := range pod.Spec.Containers {
		if container.Name == pod.Annotations[v1alpha1.AnnotationContainer] {
			return &pod.Spec.Containers[i]
		}
	}
	return &pod.Spec.Containers[0]
}

// notRunning says what keeps a Pod's engine from running, or is empty.
func notRunning(pod *corev1.Pod) string {
	for _, status := range pod.Status.ContainerStatuses {
		switch state := status.State; {
		case status.Name != containerOf(pod).Name:
		case state.Running != nil && pod.Status.PodIP != "":
			return ""
		case state.Waiting != nil:
			return strings.TrimSpace(state.Waiting.Reason + " " + state.Waiting.Message)
		case state.Terminated != nil:
			return strings.TrimSpace(fmt.Sprintf("it ended with %d %s", state.Terminated.ExitCode, state.Terminated.Message))
		}
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Status == corev1.ConditionFalse && condition.Message != "" {
			return condition.Message
		}
	}
	return string(cmp.Or(pod.Status.Phase, corev1.PodPending))
}
