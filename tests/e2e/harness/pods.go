package harness

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	psa "k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

const (
	leaders = "," + v1alpha1.LabelComponent + "=leader"
	members = "," + v1alpha1.LabelComponent + "=member"
)

func (e *Env) listPods(ctx context.Context, namespace, selector string) ([]corev1.Pod, error) {
	list, err := e.Kube.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

func (b *Backend) listPods(ctx context.Context, component string) ([]corev1.Pod, error) {
	return b.env.listPods(ctx, StoreNamespace, v1alpha1.LabelBackend+"="+b.Name+component)
}

func (b *Backend) livePods(t testing.TB, component string) []corev1.Pod {
	t.Helper()
	pods, err := b.listPods(context.Background(), component)
	check(t, "listing the Pods of "+b.Name, err)
	return slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
}

// Pods lists the backend's leaders and members, terminating ones aside.
func (b *Backend) Pods(t testing.TB) []corev1.Pod {
	t.Helper()
	return b.livePods(t, ","+v1alpha1.LabelComponent+"!=sentinel")
}

// LeaderPods lists the serving leader and its standbys, terminating ones aside.
func (b *Backend) LeaderPods(t testing.TB) []corev1.Pod { t.Helper(); return b.livePods(t, leaders) }

// MemberPods lists the members, terminating ones aside.
func (b *Backend) MemberPods(t testing.TB) []corev1.Pod { t.Helper(); return b.livePods(t, members) }

// Life identifies the processes of a Pod: it changes if the Pod is replaced or a container restarts.
type Life struct {
	UID      types.UID
	Restarts int32
}

// Lives maps each Pod's name to its Life.
func Lives(pods ...corev1.Pod) map[string]Life {
	lives := map[string]Life{}
	for _, pod := range pods {
		life := Life{UID: pod.UID}
		for _, container := range pod.Status.ContainerStatuses {
			life.Restarts += container.RestartCount
		}
		lives[pod.Name] = life
	}
	return lives
}

// RequireUndisturbed fails if any of the Pods has been deleted, replaced or restarted since it was read.
func (e *Env) RequireUndisturbed(t testing.TB, before ...corev1.Pod) {
	t.Helper()
	if len(before) == 0 {
		t.Fatal("there are no Pods to compare")
	}
	var now []corev1.Pod
	for _, pod := range before {
		live, err := e.Kube.CoreV1().Pods(pod.Namespace).Get(context.Background(), pod.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			continue
		}
		check(t, "reading Pod "+pod.Name, err)
		if live.DeletionTimestamp == nil {
			now = append(now, *live)
		}
	}
	if diff := cmp.Diff(Lives(before...), Lives(now...)); diff != "" {
		t.Fatalf("Pods were replaced or restarted (-before +now):\n%s", diff)
	}
}

// CreatePod creates a Pod, and deletes it when the test ends.
func (e *Env) CreatePod(t testing.TB, pod *corev1.Pod) (created corev1.Pod) {
	t.Helper()
	Eventually(t, "the namespace's service account", func() error {
		_, err := e.Kube.CoreV1().ServiceAccounts(pod.Namespace).Get(context.Background(), "default", metav1.GetOptions{})
		return err
	})
	pods := e.Kube.CoreV1().Pods(pod.Namespace)
	check(t, "creating "+pod.Name, persist(func() error {
		stored, err := pods.Create(context.Background(), pod, metav1.CreateOptions{})
		if err == nil {
			created = *stored
		}
		return err
	}))
	t.Cleanup(func() {
		if t.Failed() {
			if live, err := pods.Get(context.Background(), pod.Name, metav1.GetOptions{}); err == nil {
				t.Logf("%s\n%s", summary(*live), lastLines(e.Logs(*live), 30))
			}
		}
		if !keep(t) {
			e.DeletePod(t, *pod)
		}
	})
	return created
}

// Refresh reads a Pod again.
func (e *Env) Refresh(t testing.TB, pod corev1.Pod) corev1.Pod {
	t.Helper()
	live, err := e.Kube.CoreV1().Pods(pod.Namespace).Get(context.Background(), pod.Name, metav1.GetOptions{})
	check(t, "reading Pod "+pod.Name, err)
	return *live
}

// DeletePod deletes a Pod with its own grace period and does not wait.
func (e *Env) DeletePod(t testing.TB, pod corev1.Pod) {
	t.Helper()
	if err := e.Kube.CoreV1().Pods(pod.Namespace).Delete(context.Background(), pod.Name, metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
		check(t, "deleting Pod "+pod.Name, err)
	}
}

// WaitPodGone waits until a deleted Pod has stopped and been removed.
func (e *Env) WaitPodGone(t testing.TB, pod corev1.Pod) {
	t.Helper()
	Eventually(t, pod.Name+" to go", func() error {
		now, err := e.Kube.CoreV1().Pods(pod.Namespace).Get(context.Background(), pod.Name, metav1.GetOptions{})
		if err == nil {
			return fmt.Errorf("it is there: %s", summary(*now))
		} else if apierrors.IsNotFound(err) {
			return nil
		}
		return err
	})
}

// PodReady returns nil for a Ready Pod that is not terminating, and otherwise what state it is in.
func PodReady(pod corev1.Pod) error {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue && pod.DeletionTimestamp == nil {
			return nil
		}
	}
	return fmt.Errorf("not Ready: %s", summary(pod))
}

// RequireRestricted fails for a Pod that Pod Security restricted would refuse.
// The tests' store namespace does not enforce that level, because disk tiers need host paths.
func RequireRestricted(t testing.TB, pods ...corev1.Pod) {
	t.Helper()
	evaluator, err := policy.NewEvaluator(policy.DefaultChecks(), nil)
	check(t, "loading the Pod Security checks", err)
	restricted := psa.LevelVersion{Level: psa.LevelRestricted, Version: psa.LatestVersion()}
	for _, pod := range pods {
		if result := policy.AggregateCheckResults(evaluator.EvaluatePod(restricted, &pod.ObjectMeta, &pod.Spec)); !result.Allowed {
			t.Errorf("Pod %s is not restricted: %s", pod.Name, result.ForbiddenDetail())
		}
	}
}
