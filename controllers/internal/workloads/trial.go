package workloads

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/children"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// TryLeader gives a PodRefusedError if the API server would refuse the Pods of a Deployment.
func (k *Keeper) TryLeader(ctx context.Context, deployment *appsv1.Deployment) error {
	return k.try(ctx, "the leader", "ReplicaSet", deployment, &deployment.Spec.Template)
}

// TryMembers does the same for a DaemonSet.
func (k *Keeper) TryMembers(ctx context.Context, set *appsv1.DaemonSet) error {
	return k.try(ctx, "group "+set.Labels[v1alpha1.LabelGroup], "DaemonSet", set, &set.Spec.Template)
}

// try creates a Pod as a dry run. It names an owner, since some clusters admit no Pod without one.
func (k *Keeper) try(ctx context.Context, whose, ownerKind string, workload metav1.Object, template *corev1.PodTemplateSpec) error {
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.GenerateName = workload.GetName() + "-"
	pod.OwnerReferences = []metav1.OwnerReference{{
		APIVersion: appsv1.SchemeGroupVersion.String(), Kind: ownerKind, Name: workload.GetName(), UID: uuid.NewUUID(), Controller: new(true),
	}}
	_, err := k.kube.CoreV1().Pods(workload.GetNamespace()).Create(ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	switch {
	// A ResourceQuota has the last word, and still counts the Pod that this one is to replace. Only its text tells it apart.
	case err == nil, apierrors.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota"):
		return nil
	case children.Fault(err) == "":
		return fmt.Errorf("trying a Pod of %s: %w", whose, err)
	}
	// The Pod's name is random, and would change the status at each try.
	return &children.PodRefusedError{Whose: whose, Cause: errors.New(randomName.ReplaceAllString(err.Error(), ""))}
}

var randomName = regexp.MustCompile(`^(pods|Pod) "[^"]*" is \w+: `)
