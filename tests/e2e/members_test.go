//go:build e2e

package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/tests/e2e/harness"
)

func membersAwaitEvent(t *testing.T, backend *harness.Backend, reason, words string) {
	t.Helper()
	harness.Eventually(t, "a "+reason+" Event", func() error {
		if !slices.ContainsFunc(backend.Events(t), func(e corev1.Event) bool { return e.Reason == reason && strings.Contains(e.Message, words) }) {
			return fmt.Errorf("none says %q", words)
		}
		return nil
	})
}

// membersDegraded passes if the backend is Degraded for a reason, in a message with those words.
func membersDegraded(reason, words string) func(*v1alpha1.KVCacheBackend) error {
	return func(b *v1alpha1.KVCacheBackend) error {
		found := slices.ContainsFunc(b.Status.Conditions, func(c metav1.Condition) bool {
			return c.Type == v1alpha1.ConditionMembersMounted && c.Reason == reason
		})
		if !found || b.Status.Phase != v1alpha1.PhaseDegraded || !strings.Contains(b.Status.PhaseMessage, words) {
			return fmt.Errorf("it is %s: %s", b.Status.Phase, b.Status.PhaseMessage)
		}
		return nil
	}
}

// membersLeft counts those of the earlier Pods that are still there.
func membersLeft(t *testing.T, backend *harness.Backend, earlier []corev1.Pod) int {
	t.Helper()
	lives := harness.Lives(earlier...)
	return len(slices.DeleteFunc(backend.MemberPods(t), func(pod corev1.Pod) bool { return lives[pod.Name].UID != pod.UID }))
}

func TestMembersRestartOnlyForATemplateChangeAndOneAtATime(t *testing.T) {
	t.Parallel()
	backend := env.NewBackend(t, "groups")
	_, client := backend.NewTenant(t, "chat")
	client.Put(t, "kept", []byte("value"))
	first := backend.Pods(t)

	backend.Edit(t, func(b *v1alpha1.KVCacheBackend) {
		b.Groups()[0].NodeSelector = map[string]string{corev1.LabelOSStable: "linux"}
		b.Managed().Members = []v1alpha1.MemberGroup{harness.Group("added", harness.OnNode(env.StableNode)), b.Groups()[0]}
	})
	backend.WaitReady(t)
	size := 1 + len(env.SpareNodes)
	if listed := backend.Get(t).Status.Members; len(listed) != size+1 || slices.ContainsFunc(listed, func(m v1alpha1.MemberStatus) bool { return m.NodeName == "" }) {
		t.Errorf("the members are %+v", listed)
	}
	widened := slices.DeleteFunc(backend.MemberPods(t), func(pod corev1.Pod) bool { return pod.Labels[v1alpha1.LabelGroup] == "added" })

	backend.Edit(t, func(b *v1alpha1.KVCacheBackend) { b.Managed().Members = b.Groups()[1:] })
	backend.Wait(t, "the added group to go", func(b *v1alpha1.KVCacheBackend) error {
		if len(b.Status.Members) != size {
			return fmt.Errorf("the members are %+v", b.Status.Members)
		}
		return nil
	})
	env.RequireUndisturbed(t, first...)
	env.RequireUndisturbed(t, widened...)
	client.RequireValue(t, "kept", []byte("value"))

	backend.Edit(t, func(b *v1alpha1.KVCacheBackend) { b.Groups()[0].Image = "localhost/mistyped:1" })
	backend.Wait(t, "the bad image", membersDegraded("ImagePullFailed", "localhost/mistyped:1"))
	if left := membersLeft(t, backend, widened); left != size-1 {
		t.Fatalf("a bad image left %d of %d members", left, size)
	}

	backend.Edit(t, func(b *v1alpha1.KVCacheBackend) {
		b.Groups()[0].Image, b.Groups()[0].CapacityPerMember = "", resource.MustParse("32Mi")
	})
	harness.Eventually(t, "every member to be replaced", func() error {
		if listed := strings.Fields(string(backend.Admin(t, http.MethodGet, "/get_all_segments", "").Body)); len(listed) < size-1 {
			t.Fatalf("the leader has only %v", listed)
		}
		if left := membersLeft(t, backend, widened); left > 0 {
			return fmt.Errorf("%d are left", left)
		}
		return nil
	})
	backend.WaitReady(t)
	membersAwaitEvent(t, backend, "MemberRestarted", "the environment and resources of group default changed")
	client.Put(t, "after", []byte("value"))
	client.RequireValue(t, "after", []byte("value"))
}

func TestMembersThatCrashedKeepTheirAddressWhileTheLeaderListsThem(t *testing.T) {
	t.Parallel()
	backend := env.NewBackend(t, "crashed")
	backend.WaitReady(t)
	victim, segment := backend.MemberPods(t)[0], backend.Get(t).Status.Members[0].SegmentID
	untouched := func(pod corev1.Pod) bool { return pod.UID == victim.UID && pod.DeletionTimestamp == nil }

	env.KillContainer(t, victim)
	harness.Eventually(t, "the kubelet to report the crash", func() error {
		if container := backend.MemberPods(t)[0].Status.ContainerStatuses[0]; container.State.Terminated == nil && container.LastTerminationState.Terminated == nil {
			return fmt.Errorf("it is %+v", container.State)
		}
		return nil
	})
	backend.Edit(t, func(b *v1alpha1.KVCacheBackend) { b.Groups()[0].CapacityPerMember = resource.MustParse("32Mi") })
	harness.Eventually(t, "the member to be restarted", func() error {
		if slices.ContainsFunc(backend.MemberPods(t), untouched) {
			return fmt.Errorf("%s is still there", victim.Name)
		}
		return nil
	})
	if listing := backend.Admin(t, http.MethodGet, "/get_segments_detail", "").Body; bytes.Contains(listing, []byte(segment)) {
		t.Errorf("%s was deleted while the leader lists its dead segment %s: %s", victim.Name, segment, listing)
	}
	backend.WaitReady(t)
}

func TestMembersOfAnOldVersionReadUnknownAndFollowAnUpgrade(t *testing.T) {
	t.Parallel()
	backend := env.NewBackend(t, "line", harness.Image(env.Images.Legacy), func(b *v1alpha1.KVCacheBackend) { b.Leader().MultiTenancy = new(false) })
	backend.WaitCondition(t, v1alpha1.ConditionMembersMounted, metav1.ConditionUnknown, "ListingUnsupported")
	backend.WaitReady(t)
	old := backend.MemberPods(t)

	backend.Edit(t, harness.Image(env.Images.Store))
	backend.WaitReady(t)
	backend.WaitCondition(t, v1alpha1.ConditionMembersMounted, metav1.ConditionTrue, "")
	if membersLeft(t, backend, old) > 0 {
		t.Error("the old member is still there")
	}
	client := backend.NewClient(t, "")
	client.Put(t, "key", []byte("value"))
	client.RequireValue(t, "key", []byte("value"))
}

func TestMembersThatCannotRunDegradeTheBackendInTheirOwnWords(t *testing.T) {
	t.Parallel()
	backend := env.NewBackend(t, "faults", func(b *v1alpha1.KVCacheBackend) { b.Managed().NetworkPolicy = v1alpha1.NetworkPolicyNone })
	backend.WaitReady(t)
	edit := func(change func(*v1alpha1.MemberGroup)) {
		backend.Edit(t, func(b *v1alpha1.KVCacheBackend) {
			b.Groups()[0] = harness.Group(v1alpha1.DefaultGroupName, harness.OnNode(env.StableNode))
			change(&b.Groups()[0])
		})
	}

	edit(func(g *v1alpha1.MemberGroup) { g.CapacityPerMember = resource.MustParse("100Ti") })
	backend.Wait(t, "an unschedulable member", membersDegraded("Unschedulable", "Insufficient memory"))

	edit(func(g *v1alpha1.MemberGroup) { g.ExtraEnv = []corev1.EnvVar{{Name: "PYTHONHOME", Value: "/absent"}} })
	backend.Wait(t, "a crashing member", membersDegraded("Crashing", "exits with code 1"))

	edit(func(g *v1alpha1.MemberGroup) { g.NodeSelector = map[string]string{"pool": "absent"} })
	backend.Wait(t, "an empty selection", membersDegraded("NoMatchingNodes", "pool=absent"))

	edit(func(g *v1alpha1.MemberGroup) {
		g.Resources.Limits = corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("208Mi")}
	})
	backend.WaitReady(t)
	// The member holds several copies of a REST request, and one of this size takes it past its limit.
	member, body := backend.MemberPods(t)[0], slices.Concat([]byte(`{"key":"k","value":"`), bytes.Repeat([]byte("x"), 90<<20), []byte(`"}`))
	backend.Wait(t, "an OOM kill", func(b *v1alpha1.KVCacheBackend) error {
		err := membersDegraded("OOMKilled", member.Name)(b)
		if err != nil && b.Status.Phase == v1alpha1.PhaseReady {
			_, _ = env.Request(t.Context(), member, v1alpha1.DefaultMemberPort, http.MethodPut, "/api/put", body)
		}
		return err
	})
}
