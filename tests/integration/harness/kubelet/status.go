package kubelet

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/render/base"
)

// report writes a Pod's status, and finishes its deletion once that shows its containers ended.
// A Pod that a test has marked Succeeded or Failed keeps that status.
func (k *Kubelet) report(ctx context.Context, p *process) error {
	if p.fault.Hang || p.hostIP == "" && p.unschedulable == "" {
		return nil
	}
	if phase := p.pod.Status.Phase; phase != corev1.PodSucceeded && phase != corev1.PodFailed {
		if status := p.status(); !equality.Semantic.DeepEqual(status, p.pod.Status) {
			pod := p.pod.DeepCopy()
			pod.Status = status
			if _, err := k.client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{}); err != nil {
				return err
			}
		}
	}
	if p.finished && p.pod.DeletionTimestamp != nil {
		return k.remove(ctx, p)
	}
	return nil
}

func (k *Kubelet) remove(ctx context.Context, p *process) error {
	options := metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(p.pod.UID))}
	if err := k.client.CoreV1().Pods(p.pod.Namespace).Delete(ctx, p.pod.Name, options); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}

func (p *process) status() corev1.PodStatus {
	status := *p.pod.Status.DeepCopy()
	if p.unschedulable != "" {
		setCondition(&status, corev1.PodCondition{
			Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, Message: p.unschedulable,
		})
		return status
	}
	status.Phase, status.StartTime = p.phase(), &p.pod.CreationTimestamp
	status.HostIP, status.HostIPs = p.hostIP, []corev1.HostIP{{IP: p.hostIP}}
	status.PodIP, status.PodIPs = p.ip, []corev1.PodIP{{IP: p.ip}}
	ready := corev1.ConditionFalse
	if p.ready() {
		ready = corev1.ConditionTrue
	}
	setCondition(&status, corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionTrue})
	setCondition(&status, corev1.PodCondition{Type: corev1.ContainersReady, Status: ready})
	setCondition(&status, corev1.PodCondition{Type: corev1.PodReady, Status: ready})
	status.InitContainerStatuses, status.ContainerStatuses = nil, nil
	for _, container := range p.pod.Spec.InitContainers {
		if p.starts > 0 {
			status.InitContainerStatuses = append(status.InitContainerStatuses, p.initStatus(container))
		}
	}
	for _, container := range p.pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, p.containerStatus(container))
	}
	return status
}

func (p *process) phase() corev1.PodPhase {
	switch {
	case p.finished && p.lastExit != nil && p.lastExit.ExitCode == 0:
		return corev1.PodSucceeded
	case p.finished:
		return corev1.PodFailed
	case p.starts == 0:
		return corev1.PodPending
	}
	return corev1.PodRunning
}

func (p *process) ready() bool {
	switch {
	case !p.running || p.fault.NotReady:
		return false
	case p.master != nil:
		return p.master.Serving()
	}
	return p.mounted || componentOf(p.pod) != base.ComponentMember
}

func (p *process) containerStatus(container corev1.Container) corev1.ContainerStatus {
	status := corev1.ContainerStatus{
		Name: container.Name, Image: container.Image, Ready: p.ready(), Started: new(p.running),
		RestartCount: max(0, p.starts-1), LastTerminationState: corev1.ContainerState{Terminated: p.lastExit},
	}
	switch {
	case p.running:
		status.State.Running = &corev1.ContainerStateRunning{StartedAt: p.started}
	case p.finished && p.lastExit != nil:
		status.State, status.LastTerminationState = status.LastTerminationState, corev1.ContainerState{}
	case p.fault.PullError != "":
		status.State.Waiting = &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff", Message: p.fault.PullError}
	case p.lastExit != nil:
		status.State.Waiting = &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff", Message: "back-off restarting failed container"}
	default:
		status.State.Waiting = &corev1.ContainerStateWaiting{Reason: "ContainerCreating"}
	}
	return status
}

func (p *process) initStatus(container corev1.Container) corev1.ContainerStatus {
	return corev1.ContainerStatus{
		Name: container.Name, Image: container.Image, Ready: true,
		State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: "Completed", Message: p.initOutput}},
	}
}

func setCondition(status *corev1.PodStatus, condition corev1.PodCondition) {
	condition.LastTransitionTime = metav1.Now().Rfc3339Copy()
	for i, existing := range status.Conditions {
		if existing.Type == condition.Type {
			if existing.Status != condition.Status || existing.Message != condition.Message {
				status.Conditions[i] = condition
			}
			return
		}
	}
	status.Conditions = append(status.Conditions, condition)
}
