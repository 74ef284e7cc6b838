package informers

import (
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kubefake "k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/cache"

	"github.com/kvcache-operator/kvcache-operator/crds/client/clientset/fake"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

// laggingCache returns a cache whose informer never runs, so the test plays the watch on its store.
func laggingCache(t *testing.T) (*Cache[*corev1.Pod], cache.Store) {
	t.Helper()
	pods := child[*corev1.Pod](&Caches{storeNamespace: "store"}, source{})
	store := pods.informer.GetStore()
	must(store.Add(testPod("a", "u1", "9")))
	return pods, store
}

func testPod(name string, uid types.UID, version string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Namespace: "store", Name: name, UID: uid, ResourceVersion: version,
		Annotations: map[string]string{v1alpha1.AnnotationBackend: "dram"},
	}}
}

func requireView(t *testing.T, pods *Cache[*corev1.Pod], want ...string) {
	t.Helper()
	var got []*corev1.Pod
	for _, name := range []string{"a", "b"} {
		if pod, ok := pods.Get(name); ok {
			got = append(got, pod)
		}
	}
	for way, view := range map[string][]*corev1.Pod{"Get": got, "List": pods.List(), "OfBackend": pods.OfBackend("dram")} {
		var seen []string
		for _, pod := range view {
			seen = append(seen, pod.Name+"@"+pod.ResourceVersion)
		}
		if diff := cmp.Diff(want, seen); diff != "" {
			t.Fatalf("%s (-want +got):\n%s", way, diff)
		}
	}
	if other := pods.OfBackend("other"); len(other) > 0 {
		t.Fatalf("another backend has %d Pods", len(other))
	}
}

func TestAWriteShowsUntilTheWatchPassesIt(t *testing.T) {
	pods, store := laggingCache(t)
	pods.Wrote(testPod("a", "u1", "12"))
	pods.Wrote(testPod("a", "u1", "11"))
	requireView(t, pods, "a@12")
	must(store.Update(testPod("a", "u1", "10")))
	requireView(t, pods, "a@12")
	must(store.Update(testPod("a", "u1", "100")))
	requireView(t, pods, "a@100")
}

func TestACreatedObjectDoesNotOutliveItsDeletion(t *testing.T) {
	pods, store := laggingCache(t)
	pods.Wrote(testPod("b", "u2", "10"))
	requireView(t, pods, "a@9", "b@10")
	must(store.Add(testPod("b", "u2", "10")))
	must(store.Delete(testPod("b", "u2", "11")))
	requireView(t, pods, "a@9")
	pods.Wrote(testPod("b", "u2", "10"))
	requireView(t, pods, "a@9")
}

func TestARemovalHidesOnlyThatObject(t *testing.T) {
	pods, store := laggingCache(t)
	pods.Wrote(testPod("a", "u1", "11"))
	pods.Removed(testPod("a", "u1", "11"))
	requireView(t, pods)
	must(store.Update(testPod("a", "u1", "10")))
	requireView(t, pods)
	must(store.Update(testPod("a", "successor", "13")))
	requireView(t, pods, "a@13")
	if left := len(pods.written) + len(pods.removed); left > 0 {
		t.Errorf("%d records outlive their use", left)
	}
}

func TestARemovalHoldsThoughTheWatchHasYetToShowTheCreation(t *testing.T) {
	pods, store := laggingCache(t)
	pods.Wrote(testPod("b", "u2", "10"))
	pods.Removed(testPod("b", "u2", "10"))
	requireView(t, pods, "a@9")
	must(store.Add(testPod("b", "u2", "10")))
	requireView(t, pods, "a@9")
}

func TestAPanicCostsOneEvent(t *testing.T) {
	caches := New(kubefake.NewSimpleClientset(), fake.NewSimpleClientset(
		&v1alpha1.KVCacheBackend{ObjectMeta: metav1.ObjectMeta{Name: "a"}}, &v1alpha1.KVCacheBackend{ObjectMeta: metav1.ObjectMeta{Name: "b"}},
	), base.DefaultConfig())
	seen := make(chan string)
	caches.Backends.Watch(func(event Event[*v1alpha1.KVCacheBackend]) {
		seen <- event.Object.Name
		panic("a bug")
	})
	var started sync.WaitGroup
	t.Cleanup(started.Wait)
	started.Go(func() { caches.Run(t.Context()) })
	if first, second := <-seen, <-seen; first == second {
		t.Errorf("%s was seen twice", first)
	}
}
