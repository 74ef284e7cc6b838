package webhook

import (
	"bytes"
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	applypatch "gopkg.in/evanphx/json-patch.v4"
	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	kubefake "k8s.io/client-go/kubernetes/fake"

	"github.com/kvcache-operator/kvcache-operator/crds/client/clientset/fake"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/informers"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

var quiet = slog.New(slog.DiscardHandler)

const (
	backendJSON = `{"metadata":{"name":"new"},"spec":{"connection":{"managed":{"members":[{"capacityPerMember":"1.5Gi"}]}}}}`
	bindingJSON = `{"metadata":{"name":"new","namespace":"team"},"spec":{"poolRef":{"name":"shared"},"quota":{"ceiling":"2Gi"},"domain":{"name":"new"}}}`
	podJSON     = `{"metadata":{"labels":{"kvcache-operator.io/inject":"true","commit":"12e45678"},` +
		`"annotations":{"kvcache-operator.io/binding":"chat","kvcache-operator.io/engine":"vLLM"}},"spec":{"futureField":1,` +
		`"containers":[{"name":"main","args":["qwen"],"futureField":2,"env":[{"name":"A","futureField":3}],"resources":{"limits":{"cpu":"0.5"}}}],` +
		`"volumes":[{"name":"data","futureField":{}}]}}`
)

func testPool(total string) *v1alpha1.KVCachePool {
	return &v1alpha1.KVCachePool{
		ObjectMeta: metav1.ObjectMeta{Name: "shared"},
		Spec:       v1alpha1.PoolSpec{Backends: []string{"dram"}, Quota: v1alpha1.PoolQuota{Total: resource.MustParse(total)}},
	}
}

func testBinding(name string) *v1alpha1.KVCachePoolBinding {
	return &v1alpha1.KVCachePoolBinding{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: "team"},
		Spec:       v1alpha1.BindingSpec{PoolRef: v1alpha1.PoolReference{Name: "shared"}, Domain: v1alpha1.Domain{Name: name}},
		Status:     v1alpha1.BindingStatus{Claim: v1alpha1.ClaimHeld, Tenant: name},
	}
}

func testBackend() *v1alpha1.KVCacheBackend {
	backend := &v1alpha1.KVCacheBackend{ObjectMeta: metav1.ObjectMeta{Name: "dram"}}
	backend.Spec.Connection.Managed = &v1alpha1.Managed{}
	return backend
}

// fixture is the webhook's handler. Its caches and its live reads have a fake API server each, so
// that the caches can lag.
type fixture struct {
	testing.TB
	handler  http.Handler
	registry *prometheus.Registry
	live     *fake.Clientset
}

func newFixture(tb testing.TB, cached, live []runtime.Object) fixture {
	config := base.DefaultConfig()
	caches := informers.New(kubefake.NewSimpleClientset(), fake.NewSimpleClientset(cached...), config)
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { caches.Run(ctx) })
	tb.Cleanup(func() { stop(); running.Wait() })
	caches.WaitSynced(ctx)

	f := fixture{TB: tb, registry: prometheus.NewRegistry(), live: fake.NewSimpleClientset(live...)}
	var err error
	f.handler, err = newHandler(&admitter{config: config, caches: caches, client: f.live, kube: kubefake.NewSimpleClientset()}, f.registry, quiet)
	f.must(err)
	return f
}

// newSettledFixture has a backend, a pool of 4Gi and the Binding team/chat.
func newSettledFixture(tb testing.TB, more ...runtime.Object) fixture {
	objects := append(more, testBackend(), testPool("4Gi"), testBinding("chat"))
	return newFixture(tb, objects, objects)
}

func (f fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// reviewOf returns the body of a create, or of an update if old is not empty.
func reviewOf(kind, object, old string) []byte {
	operation := `"CREATE"`
	if old != "" {
		operation = `"UPDATE","oldObject":` + old
	}
	return []byte(`{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{"uid":"1","name":"dram","namespace":"team",` +
		`"kind":{"kind":"` + kind + `"},"operation":` + operation + `,"object":` + object + `}}`)
}

func post(handler http.Handler, path string, body []byte) *httptest.ResponseRecorder {
	request, recorder := httptest.NewRequest(http.MethodPost, path, bytes.NewReader(body)), httptest.NewRecorder()
	request.Header.Set("Content-Type", "application/json")
	handler.ServeHTTP(recorder, request)
	return recorder
}

func (f fixture) create(path, kind, object string) *admissionv1.AdmissionResponse {
	f.Helper()
	var review admissionv1.AdmissionReview
	f.must(json.Unmarshal(post(f.handler, path, reviewOf(kind, object, "")).Body.Bytes(), &review))
	return review.Response
}

// mutate returns an object as a mutating webhook leaves it.
func (f fixture) mutate(path, kind, object string) string {
	f.Helper()
	response := f.create(path, kind, object)
	if !response.Allowed {
		f.Fatalf("refused: %s", response.Result.Message)
	}
	if response.Patch == nil {
		return object
	}
	patch, err := applypatch.DecodePatch(response.Patch)
	f.must(err)
	patched, err := patch.Apply([]byte(object))
	f.must(err)
	return string(patched)
}
