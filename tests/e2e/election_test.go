//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/tests/e2e/harness"
)

func TestElectionScalesWithoutARestart(t *testing.T) {
	t.Parallel()
	scalesWithoutARestart(t, v1alpha1.ElectionKubernetes)
}

// One replica, because a standby of Mooncake's can, rarely, create the Lease before the operator restores it.
func TestElectionLosesNoKeyWhenTheLeaseIsDeleted(t *testing.T) {
	t.Parallel()
	survivesLeaseDeletion(t, v1alpha1.ElectionKubernetes, 1)
}

func TestElectionRollsStandbysFirstAndOutlivesBadTemplates(t *testing.T) {
	t.Parallel()
	rollsStandbysFirst(t, v1alpha1.ElectionKubernetes)
}

func TestElectionModeChangesAreGuarded(t *testing.T) {
	t.Parallel()
	changesModeAndBack(t, v1alpha1.ElectionNone, v1alpha1.ElectionKubernetes)
}

func TestElectionModeChangesStayGuardedWhenTheOperatorIsKilled(t *testing.T) {
	changesModeWhileTheOperatorIsKilled(t, v1alpha1.ElectionKubernetes, v1alpha1.ElectionNone)
}

func TestElectionReplacesALostLeader(t *testing.T) {
	replacesALostLeader(t, v1alpha1.ElectionKubernetes)
}

func TestElectionNamesTheFieldForAnImageWithoutMultiTenancy(t *testing.T) {
	t.Parallel()
	recoversFromAnImageWithoutMultiTenancy(t, v1alpha1.ElectionNone)
}

func TestElectionNamesTheFieldForAnImageWithoutLeaseSupport(t *testing.T) {
	t.Parallel()
	recoversFromAnImageWithoutLeaseSupport(t, v1alpha1.ElectionNone)
}

// The wheel's members cannot follow a k8s:// address, so this checks what they are told and allowed.
func TestElectionGivesMembersTheLeaseOnlyUnderKubernetes(t *testing.T) {
	t.Parallel()
	w := newGuardedBackend(t, "addressing", v1alpha1.ElectionNone, 1, harness.Image(env.Images.Lease),
		func(b *v1alpha1.KVCacheBackend) { b.Leader().MemberAddressing = v1alpha1.AddressingLease }).StartWorkload(t)
	member, lease := w.MemberPods(t)[0], base.LeaderName(w.Name)
	if got, want := masterOf(member), v1alpha1.Address(w.Get(t).Status.Endpoints, v1alpha1.EndpointClient); got != want {
		t.Errorf("under None a member dials %q, want the Service at %q", got, want)
	}
	if mayUseLease(t, member, "get", lease) {
		t.Error("under None a member may read the Lease")
	}

	w.Edit(t, harness.Election(v1alpha1.ElectionKubernetes, 1))
	want := "k8s://" + harness.StoreNamespace + "/" + lease
	harness.Eventually(t, "a member that dials "+want, func() error {
		members := w.MemberPods(t)
		i := slices.IndexFunc(members, func(pod corev1.Pod) bool { return masterOf(pod) == want })
		if i < 0 {
			return fmt.Errorf("none of %d does", len(members))
		}
		member = members[i]
		return nil
	})
	if !slices.ContainsFunc(member.Spec.Volumes, func(v corev1.Volume) bool { return strings.HasPrefix(v.Name, "kube-api-access") }) {
		t.Error("the member has no API token")
	}
	for _, verb := range []string{"get", "list", "watch", "create", "update", "patch", "delete"} {
		if allowed := mayUseLease(t, member, verb, lease); allowed != (verb == "get") {
			t.Errorf("a member may %s its Lease: %t", verb, allowed)
		}
	}
	if mayUseLease(t, member, "get", "another-leader") {
		t.Error("a member may read another backend's Lease")
	}
}

func masterOf(member corev1.Pod) string {
	for _, variable := range member.Spec.Containers[0].Env {
		if variable.Name == "MOONCAKE_MASTER" {
			return variable.Value
		}
	}
	return ""
}

func mayUseLease(t *testing.T, pod corev1.Pod, verb, lease string) bool {
	t.Helper()
	review, err := env.Kube.AuthorizationV1().SubjectAccessReviews().Create(t.Context(), &authorizationv1.SubjectAccessReview{
		Spec: authorizationv1.SubjectAccessReviewSpec{
			User: "system:serviceaccount:" + pod.Namespace + ":" + pod.Spec.ServiceAccountName,
			ResourceAttributes: &authorizationv1.ResourceAttributes{
				Namespace: pod.Namespace, Verb: verb, Group: "coordination.k8s.io", Resource: "leases", Name: lease,
			},
		},
	}, metav1.CreateOptions{})
	if err != nil {
		t.Fatal(err)
	}
	return review.Status.Allowed
}
