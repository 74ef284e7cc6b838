package ledger

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubefake "k8s.io/client-go/kubernetes/fake"

	"github.com/kvcache-operator/kvcache-operator/controllers/store"
	"github.com/kvcache-operator/kvcache-operator/crds/client/clientset/fake"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
)

func TestAPurgeIsRefusedOnWhatOnlyTheAPIServerKnows(t *testing.T) {
	config := base.DefaultConfig()
	cached := &v1alpha1.KVCacheBackend{ObjectMeta: metav1.ObjectMeta{Name: "dram", UID: "1"}}
	cached.Spec.Connection.Managed = &v1alpha1.Managed{Members: []v1alpha1.MemberGroup{{CapacityPerMember: v1alpha1.Size(1 << 30)}}}
	memberOf := func(backend *v1alpha1.KVCacheBackend) *corev1.Pod {
		template := memberrender.DaemonSets(config, backend)[0].Spec.Template
		template.Name, template.Namespace = "member", config.StoreNamespace
		return &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	}
	disks, edited := cached.DeepCopy(), cached.DeepCopy()
	disks.Groups()[0].LocalDisks = []v1alpha1.LocalDisk{{Path: "/mnt/kv"}}
	edited.Generation++
	for name, test := range map[string]struct {
		live *v1alpha1.KVCacheBackend
		pod  *corev1.Pod
		safe bool
	}{
		"nothing new":          {cached, memberOf(cached), true},
		"a Pod with a disk":    {cached, memberOf(disks), false},
		"a spec with a disk":   {disks, memberOf(cached), false},
		"a spec that is newer": {edited, memberOf(cached), false},
	} {
		c := liveCluster{dependencies: &dependencies{Config: config, Client: fake.NewSimpleClientset(test.live), Kube: kubefake.NewSimpleClientset(test.pod)}}
		if safe, err := c.confirmPurge(t.Context(), cached); err != nil || safe != test.safe {
			t.Errorf("%s: safe is %t, %v", name, safe, err)
		}
	}
}

func TestAReleaseIsRefusedOnWhatOnlyTheAPIServerKnows(t *testing.T) {
	cached := &v1alpha1.KVCacheBackend{ObjectMeta: metav1.ObjectMeta{Name: "dram", UID: "1"}}
	deleted := func(finalizer string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Name: "dram", UID: "1", DeletionTimestamp: new(metav1.Now()), Finalizers: []string{finalizer}}
	}
	for name, test := range map[string]struct {
		live    metav1.ObjectMeta
		refused bool
	}{
		"nothing new":            {cached.ObjectMeta, false},
		"held by its pools":      {deleted(v1alpha1.Finalizer), false},
		"leaving its store":      {deleted(metav1.FinalizerOrphanDependents), true},
		"gone":                   {metav1.ObjectMeta{Name: "other"}, true},
		"restored from a backup": {metav1.ObjectMeta{Name: "dram", UID: "2"}, true},
	} {
		c := liveCluster{dependencies: &dependencies{Client: fake.NewSimpleClientset(&v1alpha1.KVCacheBackend{ObjectMeta: test.live})}}
		if err := c.confirmBackend(t.Context(), cached); (err != nil) != test.refused {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestAnAddressIsTheLeadersOnlyWhileItsPodRunsThere(t *testing.T) {
	leader := &store.Leader{UID: "1", Address: "127.0.0.2:9003"}
	for name, change := range map[string]func(*corev1.Pod){
		"":                func(*corev1.Pod) {},
		"another Pod":     func(pod *corev1.Pod) { pod.UID = "2" },
		"another address": func(pod *corev1.Pod) { pod.Status.PodIP = "127.0.0.3" },
		"a finished Pod":  func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodFailed },
	} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "1"}, Status: corev1.PodStatus{PodIP: "127.0.0.2"}}
		if change(pod); runsAt(pod, leader) != (name == "") {
			t.Errorf("wrong about %q", name)
		}
	}
}

func TestAPanicInOneWriteFailsThePass(t *testing.T) {
	if err := new(pass).send([]func() error{func() error { panic("a bug") }}); err == nil || !strings.Contains(err.Error(), "a bug") {
		t.Errorf("got %v", err)
	}
}
