package integration

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness/kubelet"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/stubstore"
)

func membersBackend(t *testing.T, prefix string, edit func(*v1alpha1.KVCacheBackend)) string {
	t.Helper()
	backend := harness.NewBackend(harness.Name(prefix))
	edit(backend)
	env.Backends(t).Create(backend)
	env.Backends(t).AwaitReady(backend.Name)
	return backend.Name
}

func membersAsIs(*v1alpha1.KVCacheBackend) {}

func membersThatMoveNothing(b *v1alpha1.KVCacheBackend) {
	b.Managed().ScaleIn = &v1alpha1.ScaleIn{MoveTimeoutSeconds: new(int32(0))}
}

// membersLiving returns the member Pods that are not terminating, by name.
func membersLiving(t *testing.T, backend string) map[string]corev1.Pod {
	t.Helper()
	pods := map[string]corev1.Pod{}
	for _, pod := range env.Pods(t, backend, "member") {
		if pod.DeletionTimestamp == nil {
			pods[pod.Name] = pod
		}
	}
	return pods
}

// membersKept passes while exactly want of the earlier Pods are still there.
func membersKept(t *testing.T, backend string, earlier map[string]corev1.Pod, want int) func() error {
	return func() error {
		kept := membersLiving(t, backend)
		maps.DeleteFunc(kept, func(name string, pod corev1.Pod) bool { return earlier[name].UID != pod.UID })
		if len(kept) != want {
			return fmt.Errorf("%d of %d earlier members are left, want %d", len(kept), len(earlier), want)
		}
		return nil
	}
}

func membersAwaitEvent(t *testing.T, backend, reason, words string) {
	t.Helper()
	harness.Eventually(t, "a "+reason+" Event", func() error {
		events, err := env.Kube.CoreV1().Events("").List(t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.name=" + backend + ",reason=" + reason})
		if err == nil && !slices.ContainsFunc(events.Items, func(e corev1.Event) bool { return strings.Contains(e.Message, words) }) {
			err = fmt.Errorf("none of %d says %q", len(events.Items), words)
		}
		return err
	})
}

func TestGroupEditsTakeAwayOnlyTheirOwnMembers(t *testing.T) {
	t.Parallel()
	backends, one := env.Backends(t), map[string]string{corev1.LabelHostname: "node-1"}
	name := membersBackend(t, "groups", func(b *v1alpha1.KVCacheBackend) { b.Groups()[0].NodeSelector = one })
	first := membersLiving(t, name)

	backends.Update(name, func(b *v1alpha1.KVCacheBackend) {
		b.Groups()[0].NodeSelector = map[string]string{corev1.LabelOSStable: "linux"}
		added := v1alpha1.MemberGroup{Name: "added", CapacityPerMember: resource.MustParse("2Gi"), PodSettings: v1alpha1.PodSettings{NodeSelector: one}}
		b.Managed().Members = []v1alpha1.MemberGroup{added, b.Groups()[0]}
	})
	status := backends.AwaitReady(name).Status
	if len(status.Members) != 4 || slices.ContainsFunc(status.Members, func(m v1alpha1.MemberStatus) bool { return m.NodeName == "" }) {
		t.Errorf("the members are %+v", status.Members)
	}

	backends.Update(name, func(b *v1alpha1.KVCacheBackend) {
		b.Managed().Members = b.Groups()[1:]
		b.Groups()[0].NodeSelector = one
	})
	backends.Await(name, "one member", func(b *v1alpha1.KVCacheBackend) error {
		if len(b.Status.Members) != 1 || len(b.Status.Groups) != 1 {
			return fmt.Errorf("%+v", b.Status.Members)
		}
		return nil
	})
	harness.Must(t, membersKept(t, name, first, 1)())
}

func TestMembersRestartInWavesThatWaitForSegments(t *testing.T) {
	t.Parallel()
	backends, pool := env.Backends(t), map[string]string{"pool": harness.Name("waves")}
	env.Kubelet.AddNodes(t, 5, pool)
	name := membersBackend(t, "waves", func(b *v1alpha1.KVCacheBackend) {
		b.Groups()[0].NodeSelector, b.Groups()[0].MaxUnavailable = pool, new(intstr.FromInt32(2))
	})
	before := membersLiving(t, name)
	setImage := func(image string) {
		backends.Update(name, func(b *v1alpha1.KVCacheBackend) { b.Groups()[0].Image = image })
	}

	env.Kubelet.Inject(t, name, kubelet.OnImage("typo", kubelet.Fault{PullError: "no such image"}))
	setImage("typo")
	stopped := backends.AwaitCondition(name, v1alpha1.ConditionMembersUpdated, metav1.ConditionFalse, "ImagePullFailed")
	if message := meta.FindStatusCondition(stopped.Status.Conditions, v1alpha1.ConditionMembersUpdated).Message; !strings.Contains(message, "no such image") {
		t.Errorf("MembersUpdated says %q", message)
	}
	harness.Consistently(t, time.Second, "a bad image to stop after one wave", membersKept(t, name, before, 3))

	mount := env.Kubelet.Inject(t, name, kubelet.OnImage("good", kubelet.Fault{NoSegment: true}))
	setImage("good")
	backends.Await(name, "the first wave to be replaced", func(b *v1alpha1.KVCacheBackend) error {
		if b.Status.ObservedGeneration != b.Generation || b.Status.Groups[0].Updated != 2 || b.Status.Phase == v1alpha1.PhaseDegraded {
			return fmt.Errorf("%s %+v", b.Status.Phase, b.Status.Groups)
		}
		return nil
	})
	harness.Consistently(t, 2*time.Second, "Ready Pods without segments to hold the rollout", membersKept(t, name, before, 3))

	mount()
	backends.AwaitReady(name)
	harness.Must(t, membersKept(t, name, before, 0)())
	membersAwaitEvent(t, name, "MemberRestarted", "the image of group default changed")
}

func TestAMistypedBackendImageRestartsNoMember(t *testing.T) {
	t.Parallel()
	name := membersBackend(t, "typo", membersAsIs)
	before := membersLiving(t, name)
	env.Kubelet.Inject(t, name, kubelet.OnImage("typo", kubelet.Fault{PullError: "no such image"}))
	env.Backends(t).Update(name, func(b *v1alpha1.KVCacheBackend) { b.Spec.Image = "typo" })
	env.Backends(t).AwaitCondition(name, v1alpha1.ConditionRolloutComplete, metav1.ConditionFalse, "ImagePullFailed")
	harness.Consistently(t, 2*time.Second, "the members to stay", membersKept(t, name, before, 3))
}

func TestMembersKeepTheirLeaseRightUntilTheLastReaderHasGone(t *testing.T) {
	t.Parallel()
	name := membersBackend(t, "lease", func(b *v1alpha1.KVCacheBackend) { b.Leader().MemberAddressing = v1alpha1.AddressingLease })
	roles := harness.Of(t, env.Kube.RbacV1().Roles(harness.StoreNamespace))
	want := rbacv1.PolicyRule{APIGroups: []string{"coordination.k8s.io"}, Resources: []string{"leases"}, ResourceNames: []string{name + "-leader"}, Verbs: []string{"get"}}
	if rules := roles.Get(base.MemberAccountName(name)).Rules; len(rules) != 1 || rules[0].String() != want.String() {
		t.Errorf("the members may %v", rules)
	}

	before := membersLiving(t, name)
	stop := env.Kubelet.Inject(t, name, kubelet.OnComponent(base.ComponentMember, kubelet.Fault{StayTerminating: true}))
	env.Backends(t).Update(name, func(b *v1alpha1.KVCacheBackend) { b.Leader().ElectionBackend = v1alpha1.ElectionNone })
	harness.Eventually(t, "the first restart", membersKept(t, name, before, 2))
	roles.Get(base.MemberAccountName(name))

	stop()
	env.Backends(t).AwaitReady(name)
	roles.AwaitGone(base.MemberAccountName(name))
	if _, err := env.Kube.RbacV1().RoleBindings(harness.StoreNamespace).Get(t.Context(), base.MemberAccountName(name), metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("reading the RoleBinding: %v", err)
	}
	for _, pod := range membersLiving(t, name) {
		if master := pod.Spec.Containers[0].Env[0].Value; !strings.HasPrefix(master, name+"-leader.") || *pod.Spec.AutomountServiceAccountToken {
			t.Errorf("%s dials %s, or has a token", pod.Name, master)
		}
	}
}

func TestMembersThatReadTheLeaseGetNewTokensWhenTheirAccountIsDeleted(t *testing.T) {
	t.Parallel()
	name := membersBackend(t, "token", func(b *v1alpha1.KVCacheBackend) { b.Leader().MemberAddressing = v1alpha1.AddressingLease })
	before := membersLiving(t, name)
	// Creation times are whole seconds, so the new account must be a second younger than the Pods.
	harness.Consistently(t, time.Second, "the members to stay", membersKept(t, name, before, 3))
	harness.Of(t, env.Kube.CoreV1().ServiceAccounts(harness.StoreNamespace)).Delete(base.MemberAccountName(name))
	harness.Eventually(t, "new members", membersKept(t, name, before, 0))
	membersAwaitEvent(t, name, "MemberRestarted", "ServiceAccount was replaced")
}

func TestAFailedListingIsKeptAndCalledStale(t *testing.T) {
	t.Parallel()
	name := membersBackend(t, "stale", membersAsIs)
	_, master := env.AwaitMaster(t, name)
	master.Inject(stubstore.Segments, stubstore.Fault{})
	stale := env.Backends(t).AwaitCondition(name, v1alpha1.ConditionMembersMounted, metav1.ConditionUnknown, "ListingStale")
	if len(stale.Status.Members) != 3 || stale.Status.Groups[0].Mounted != 3 {
		t.Errorf("the listing became %+v", stale.Status.Members)
	}
	master.Heal()
	env.Backends(t).AwaitCondition(name, v1alpha1.ConditionMembersMounted, metav1.ConditionTrue, "")
}

func TestCleanAfterDeleteWaitsForMembersAndReportsAFailedNode(t *testing.T) {
	t.Parallel()
	name := membersBackend(t, "clean", func(b *v1alpha1.KVCacheBackend) {
		b.Groups()[0].LocalDisks = []v1alpha1.LocalDisk{{Path: "/mnt/" + b.Name, CleanAfterDelete: true}}
	})
	stop := env.Kubelet.Inject(t, name, func(pod *corev1.Pod) kubelet.Fault {
		switch cleaner := pod.Labels[v1alpha1.LabelComponent] == string(base.ComponentCleaner); {
		case pod.Spec.NodeName == "node-1" && !cleaner:
			return kubelet.Fault{StayTerminating: true}
		case pod.Spec.NodeName == "node-2" && cleaner:
			return kubelet.Fault{Crash: "Read-only file system"}
		}
		return kubelet.Fault{}
	})
	env.Backends(t).Delete(name)
	elsewhere := func() error {
		cleaners := env.Pods(t, name, "cleaner")
		if len(cleaners) != 2 || slices.ContainsFunc(cleaners, func(pod corev1.Pod) bool { return pod.Spec.NodeName == "node-1" }) {
			return fmt.Errorf("there are %d cleaners, or one is beside a member", len(cleaners))
		}
		return nil
	}
	harness.Eventually(t, "cleaners where no member is left", elsewhere)
	harness.Consistently(t, time.Second, "no cleaner beside a member", elsewhere)

	stop()
	env.Backends(t).AwaitGone(name)
	membersAwaitEvent(t, name, "DiskNotCleaned", "node-2: Read-only file system")
	membersAwaitEvent(t, name, "DiskCleaned", "2 of 3")
}

func TestALostMemberIsAnnouncedWithItsCause(t *testing.T) {
	t.Parallel()
	name := membersBackend(t, "lost", membersThatMoveNothing)
	victim := env.Pods(t, name, "member")[0].Name
	harness.Of(t, env.Kube.CoreV1().Pods(harness.StoreNamespace)).Delete(victim)
	membersAwaitEvent(t, name, "MemberLost", "PodDeleted: the leader has dropped member "+victim)
}

// The quota's scope takes in every cleaner and no other Pod, so the test runs alone.
func TestTheCleanerPassesAQuotaThatDemandsLimits(t *testing.T) {
	harness.Of(t, env.Kube.CoreV1().ResourceQuotas(harness.StoreNamespace)).Create(&corev1.ResourceQuota{
		ObjectMeta: metav1.ObjectMeta{Name: "limits"},
		Spec: corev1.ResourceQuotaSpec{
			Hard:   corev1.ResourceList{corev1.ResourceLimitsCPU: resource.MustParse("50"), corev1.ResourceLimitsMemory: resource.MustParse("50Gi")},
			Scopes: []corev1.ResourceQuotaScope{corev1.ResourceQuotaScopeTerminating},
		},
	})
	name := membersBackend(t, "quota", func(b *v1alpha1.KVCacheBackend) {
		group := &b.Groups()[0]
		group.LocalDisks = []v1alpha1.LocalDisk{{Path: "/mnt/" + b.Name, CleanAfterDelete: true}}
		group.Resources = &corev1.ResourceRequirements{Limits: corev1.ResourceList{"cpu": resource.MustParse("1"), "memory": resource.MustParse("4Gi")}}
	})
	env.Backends(t).Delete(name)
	membersAwaitEvent(t, name, "DiskCleaned", "3 of 3")
}
