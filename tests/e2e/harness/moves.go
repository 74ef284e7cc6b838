package harness

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// OnEveryNode gives the first group a member on each worker.
func OnEveryNode(b *v1alpha1.KVCacheBackend) {
	b.Groups()[0].NodeSelector = map[string]string{corev1.LabelOSStable: "linux"}
}

// MembersOnSpareNodes keeps the first group off the stable node.
func (e *Env) MembersOnSpareNodes(b *v1alpha1.KVCacheBackend) {
	b.Groups()[0].Affinity = e.OnSpareNodes()
}

// WaitSentinels returns once each member has a running one, and so a drain would wait for it.
func (b *Backend) WaitSentinels(t testing.TB) (sentinels []corev1.Pod) {
	t.Helper()
	Eventually(t, "the sentinels of "+b.Name, func() error {
		sentinels = slices.DeleteFunc(b.livePods(t, ","+v1alpha1.LabelComponent+"=sentinel"), func(pod corev1.Pod) bool { return PodReady(pod) != nil })
		if members := len(b.MemberPods(t)); len(sentinels) != members {
			return fmt.Errorf("%d run beside %d members", len(sentinels), members)
		}
		return nil
	})
	return sentinels
}

// WaitMembersOn waits until the leader lists segments of exactly these nodes, once for each time that one is named.
func (b *Backend) WaitMembersOn(t testing.TB, nodes ...string) {
	t.Helper()
	b.Wait(t, fmt.Sprint("members on ", nodes), func(backend *v1alpha1.KVCacheBackend) error {
		var listed []string
		for _, member := range backend.Status.Members {
			listed = append(listed, member.NodeName)
		}
		if slices.Sort(listed); !slices.Equal(listed, slices.Sorted(slices.Values(nodes))) {
			return fmt.Errorf("they are on %v", listed)
		}
		return nil
	})
}

// ReplaceMembers causes a restart of every member, and waits until the backend is Ready with new ones.
func (b *Backend) ReplaceMembers(t testing.TB, cause func()) {
	t.Helper()
	before := Lives(b.MemberPods(t)...)
	cause()
	Within(t, 5*time.Minute, "every member to be replaced", func() error {
		pods, err := b.listPods(t.Context(), members)
		for _, pod := range pods {
			if before[pod.Name].UID == pod.UID {
				return fmt.Errorf("%s is left", pod.Name)
			}
		}
		return err
	})
	b.WaitReady(t)
}

// TryDrain is Env.Drain for one backend's Pods on any node, so the operator and the clients stay.
func (b *Backend) TryDrain(t testing.TB, node string) error {
	t.Cleanup(func() { b.env.Kubectl(t, "uncordon", node) })
	_, err := Run("kubectl", "drain", node, "--ignore-daemonsets", "--delete-emptydir-data", "--timeout=5m", "--pod-selector", v1alpha1.LabelBackend+"="+b.Name)
	return err
}
