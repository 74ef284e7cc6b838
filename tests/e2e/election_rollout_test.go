//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/tests/e2e/harness"
)

func rollsStandbysFirst(t *testing.T, mode v1alpha1.ElectionBackend) {
	const mistypedImage, mistypedFlag = "localhost/mooncake:mistyped", "mistyped_flag"
	image := env.Images.Store
	if mode == v1alpha1.ElectionKubernetes {
		image = env.Images.Lease
	}
	template := func(image string, flags ...string) harness.BackendOption {
		return func(b *v1alpha1.KVCacheBackend) { b.Spec.Image, b.Leader().ExtraArgs = image, flags }
	}
	// The members name their own image, so that only the leader gets the mistyped one.
	w := newGuardedBackend(t, "rollout", mode, 3, func(b *v1alpha1.KVCacheBackend) { b.Managed().Members[0].Image = image }).StartWorkload(t)
	requireUnharmed := markLeader(t, w)

	w.Edit(t, template(mistypedImage))
	waitRolloutFault(t, w.Backend, mistypedImage)
	requireUnharmed()
	w.Edit(t, template(image, "-"+mistypedFlag+"=1"))
	waitRolloutFault(t, w.Backend, mistypedFlag)
	requireUnharmed()

	w.Edit(t, template(image))
	w.WaitCondition(t, v1alpha1.ConditionRolloutComplete, metav1.ConditionTrue, "")
	leader := w.WaitSettled(t)
	requireUnharmed()

	members, old, before := w.MemberPods(t), w.LeaderPods(t), leaseTransitions(t, w.Backend)
	deletions := watchLeaderPods(t, w.Backend)
	w.Edit(t, template(image, "-client_ttl=11"))
	if order := deletionOrder(t, deletions, old); order[len(order)-1] != leader.Name {
		t.Errorf("Pods were deleted in the order %v, want the leader %s last", order, leader.Name)
	}
	w.WaitCondition(t, v1alpha1.ConditionRolloutComplete, metav1.ConditionTrue, "")
	if next := w.WaitSettled(t, leader); !slices.Contains(next.Spec.Containers[0].Args, "-client_ttl=11") {
		t.Errorf("the new leader runs with %v", next.Spec.Containers[0].Args)
	}
	if changes := leaseTransitions(t, w.Backend) - before; changes != 1 {
		t.Errorf("the leader changed %d times, want once", changes)
	}
	env.RequireUndisturbed(t, members...)
}

func waitRolloutFault(t *testing.T, b *harness.Backend, cause string) {
	t.Helper()
	b.Wait(t, "a rollout that blames "+cause, func(backend *v1alpha1.KVCacheBackend) error {
		condition := meta.FindStatusCondition(backend.Status.Conditions, v1alpha1.ConditionRolloutComplete)
		if condition == nil || condition.Status != metav1.ConditionFalse || v1alpha1.Transient(condition.Reason) ||
			!strings.Contains(condition.Message, cause) {
			return fmt.Errorf("the condition is %+v", condition)
		}
		return nil
	})
	b.WaitCondition(t, v1alpha1.ConditionLeaderAvailable, metav1.ConditionTrue, "")
}

func watchLeaderPods(t *testing.T, b *harness.Backend) watch.Interface {
	t.Helper()
	watcher, err := env.Kube.CoreV1().Pods(harness.StoreNamespace).Watch(t.Context(), metav1.ListOptions{
		LabelSelector:  labels.FormatLabels(base.Selector(b.Name, base.ComponentLeader)),
		TimeoutSeconds: new(int64(harness.Patience.Seconds())),
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(watcher.Stop)
	return watcher
}

// deletionOrder waits until all the Pods have been asked to go, and names them in that order.
func deletionOrder(t *testing.T, watcher watch.Interface, pods []corev1.Pod) (order []string) {
	t.Helper()
	left := harness.Lives(pods...)
	for event := range watcher.ResultChan() {
		pod, ok := event.Object.(*corev1.Pod)
		if !ok || pod.DeletionTimestamp == nil {
			continue
		}
		if _, wanted := left[pod.Name]; wanted {
			delete(left, pod.Name)
			order = append(order, pod.Name)
		}
		if len(left) == 0 {
			return order
		}
	}
	t.Fatalf("the watch ended after the deletion of only %v", order)
	return nil
}
