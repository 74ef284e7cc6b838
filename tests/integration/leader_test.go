package integration

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness"
)

// leaderFixture is one backend, seen from its leader's side.
type leaderFixture struct {
	t    *testing.T
	name string
}

func newLeaderFixture(t *testing.T, mode v1alpha1.ElectionBackend, replicas int32) leaderFixture {
	f := leaderFixture{t: t, name: harness.Name("leader")}
	f.create(mode, replicas)
	return f
}

func (f leaderFixture) create(mode v1alpha1.ElectionBackend, replicas int32) {
	backend := harness.NewBackend(f.name)
	backend.Managed().Leader = &v1alpha1.Leader{ElectionBackend: mode, Handover: v1alpha1.HandoverNone, Replicas: &replicas}
	backend.Managed().Members[0].NodeSelector = map[string]string{corev1.LabelHostname: "node-1"}
	env.Backends(f.t).Create(backend)
}

func (f leaderFixture) child() string { return base.LeaderName(f.name) }

func (f leaderFixture) deployments() harness.Objects[*appsv1.Deployment] {
	return harness.Of(f.t, env.Kube.AppsV1().Deployments(harness.StoreNamespace))
}

func (f leaderFixture) leases() harness.Objects[*coordinationv1.Lease] {
	return harness.Of(f.t, env.Kube.CoordinationV1().Leases(harness.StoreNamespace))
}

func (f leaderFixture) pods() harness.Objects[*corev1.Pod] {
	return harness.Of(f.t, env.Kube.CoreV1().Pods(harness.StoreNamespace))
}

func (f leaderFixture) edit(edit func(*v1alpha1.KVCacheBackend)) {
	f.t.Helper()
	env.Backends(f.t).Update(f.name, edit)
}

func (f leaderFixture) elect(mode v1alpha1.ElectionBackend, replicas int32) {
	f.t.Helper()
	f.edit(func(b *v1alpha1.KVCacheBackend) { b.Leader().ElectionBackend, b.Leader().Replicas = mode, &replicas })
}

// awaitFalse returns the condition's message.
func (f leaderFixture) awaitFalse(condition, reason string) string {
	f.t.Helper()
	backend := env.Backends(f.t).AwaitCondition(f.name, condition, metav1.ConditionFalse, reason)
	return meta.FindStatusCondition(backend.Status.Conditions, condition).Message
}

// settle waits until the current spec is rolled out and a Pod that is none of the former ones serves.
func (f leaderFixture) settle(former ...string) v1alpha1.LeaderStatus {
	f.t.Helper()
	return *env.Backends(f.t).Await(f.name, "a settled leader", func(b *v1alpha1.KVCacheBackend) error {
		for _, kind := range []string{v1alpha1.ConditionRolloutComplete, v1alpha1.ConditionLeaderAvailable} {
			if c := meta.FindStatusCondition(b.Status.Conditions, kind); c == nil || c.Status != metav1.ConditionTrue || c.ObservedGeneration != b.Generation {
				return fmt.Errorf("%s is %+v", kind, c)
			}
		}
		replicas := b.Leader().ReplicaCount()
		if got := b.Status.Leader; got.Replicas != replicas || got.Standbys != replicas-1 || slices.Contains(former, got.Pod) {
			return fmt.Errorf("the leader is %+v", got)
		}
		return nil
	}).Status.Leader
}

func (f leaderFixture) requireStillLeads(before v1alpha1.LeaderStatus) {
	f.t.Helper()
	now := env.Backends(f.t).Get(f.name).Status.Leader
	if now.Pod != before.Pod || !now.Since.Equal(before.Since) || env.Kubelet.Serving(f.name)[before.Pod] == nil || f.pods().Get(before.Pod).DeletionTimestamp != nil {
		f.t.Fatalf("the leader was %+v and is %+v", before, now)
	}
}

func (f leaderFixture) awaitEvent(reason, words string) {
	f.t.Helper()
	harness.Eventually(f.t, "an Event "+reason, func() error {
		events, err := env.Kube.CoreV1().Events("").List(context.Background(), metav1.ListOptions{FieldSelector: "involvedObject.name=" + f.name + ",reason=" + reason})
		if err == nil && !slices.ContainsFunc(events.Items, func(e corev1.Event) bool { return strings.Contains(e.Message, words) }) {
			err = fmt.Errorf("none of %d says %q", len(events.Items), words)
		}
		return err
	})
}

func (f leaderFixture) awaitChanges(want float64) {
	f.t.Helper()
	harness.Eventually(f.t, "the count of leader changes", func() error {
		got := -1.0
		for _, series := range env.Operator.Metrics(f.t)["kvcache_operator_leader_changes_total"].GetMetric() {
			if series.GetLabel()[0].GetValue() == f.name {
				got = series.GetCounter().GetValue()
			}
		}
		if got != want {
			return fmt.Errorf("it is %v, not %v", got, want)
		}
		return nil
	})
}

// may asks the API server whether the leader's account has a right.
func (f leaderFixture) may(verb, group, resource, name string) bool {
	f.t.Helper()
	review, err := env.Kube.AuthorizationV1().SubjectAccessReviews().Create(context.Background(), &authorizationv1.SubjectAccessReview{
		Spec: authorizationv1.SubjectAccessReviewSpec{
			User: "system:serviceaccount:" + harness.StoreNamespace + ":" + f.child(),
			ResourceAttributes: &authorizationv1.ResourceAttributes{
				Namespace: harness.StoreNamespace, Verb: verb, Group: group, Resource: resource, Name: name,
			},
		},
	}, metav1.CreateOptions{})
	harness.Must(f.t, err)
	return review.Status.Allowed
}

func (f leaderFixture) mayCampaign() bool {
	return f.may("update", coordinationv1.GroupName, "leases", f.child())
}

func (f leaderFixture) requireSays(message string, words ...string) {
	f.t.Helper()
	for _, word := range words {
		if !strings.Contains(message, word) {
			f.t.Errorf("%q does not say %q", message, word)
		}
	}
}

func TestLeaderMayHoldItsOwnLeaseAndNothingElse(t *testing.T) {
	t.Parallel()
	f := newLeaderFixture(t, v1alpha1.ElectionKubernetes, 1)
	f.settle()
	const leases = coordinationv1.GroupName
	for _, right := range []struct {
		verb, group, resource, name string
		want                        bool
	}{
		{"get", leases, "leases", f.child(), true},
		{"update", leases, "leases", f.child(), true},
		{"create", leases, "leases", "", true},
		{"delete", leases, "leases", f.child(), false},
		{"get", leases, "leases", "other-leader", false},
		{"update", leases, "leases", "other-leader", false},
		{"list", leases, "leases", "", false},
		{"patch", "", "pods", "", false},
	} {
		if got := f.may(right.verb, right.group, right.resource, right.name); got != right.want {
			t.Errorf("%+v: got %t", right, got)
		}
	}
}
