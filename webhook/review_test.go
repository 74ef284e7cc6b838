package webhook

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"go.uber.org/goleak"
	"golang.org/x/sync/semaphore"
	admissionv1 "k8s.io/api/admission/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestWhatIsNotAReviewGetsAnHTTPError(t *testing.T) {
	f := newSettledFixture(t)
	valid, huge := reviewOf(v1alpha1.KindBackend, backendJSON, ""), bytes.Repeat([]byte(" "), maxBodyBytes+1)
	for name, c := range map[string]struct {
		method, media string
		body          io.Reader
		want          int
	}{
		"GET":                {http.MethodGet, "application/json", nil, http.StatusMethodNotAllowed},
		"YAML":               {http.MethodPost, "application/yaml", bytes.NewReader(valid), http.StatusUnsupportedMediaType},
		"empty":              {http.MethodPost, "application/json", nil, http.StatusBadRequest},
		"truncated":          {http.MethodPost, "application/json", bytes.NewReader(valid[:80]), http.StatusBadRequest},
		"no request":         {http.MethodPost, "application/json", strings.NewReader(`{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview"}`), http.StatusBadRequest},
		"deeply nested":      {http.MethodPost, "application/json", strings.NewReader(strings.Repeat("[", 1<<20)), http.StatusBadRequest},
		"oversized":          {http.MethodPost, "application/json", bytes.NewReader(huge), http.StatusRequestEntityTooLarge},
		"oversized, chunked": {http.MethodPost, "application/json", io.MultiReader(bytes.NewReader(huge)), http.StatusRequestEntityTooLarge},
		"with a charset":     {http.MethodPost, "application/json; charset=utf-8", bytes.NewReader(valid), http.StatusOK},
	} {
		request, recorder := httptest.NewRequest(c.method, "/validate", c.body), httptest.NewRecorder()
		request.Header.Set("Content-Type", c.media)
		if f.handler.ServeHTTP(recorder, request); recorder.Code != c.want {
			t.Errorf("%s: got %d %s, want %d", name, recorder.Code, recorder.Body, c.want)
		}
	}
}

func TestABodyThatStallsIsCutOff(t *testing.T) {
	f := newSettledFixture(t)
	server := httptest.NewUnstartedServer(nil)
	server.Config = newHTTPServer("", f.handler, nil, quiet)
	server.Config.ReadTimeout /= 10 // Unset, it would stay unset, and the request would hang.
	server.Start()
	defer server.Close()

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	body, sender := io.Pipe()
	context.AfterFunc(ctx, func() { sender.Close() })
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, server.URL+"/validate", io.MultiReader(strings.NewReader("{"), body))
	f.must(err)
	request.Header.Set("Content-Type", "application/json")
	response, err := server.Client().Do(request)
	f.must(err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusRequestTimeout {
		t.Errorf("got %s", response.Status)
	}
}

func TestAPanicRefusesOneRequestAndIsCounted(t *testing.T) {
	metrics, err := newMetrics(prometheus.NewRegistry())
	if err != nil {
		t.Fatal(err)
	}
	handler := endpoint{name: "validate", metrics: metrics, log: quiet, memory: semaphore.NewWeighted(bytesAtOnce), decide: func(context.Context, *admissionv1.AdmissionRequest) (verdict, error) {
		panic("a bug")
	}}
	if got := post(handler, "/", reviewOf("Pod", "{}", "")).Body.String(); !strings.Contains(got, `"allowed":false`) {
		t.Errorf("got %s", got)
	}
	if got := testutil.ToFloat64(metrics.requests.WithLabelValues("validate", resultError)); got != 1 {
		t.Errorf("counted %v errors", got)
	}
}

// FuzzAdmission sends objects that no schema has checked. Each must be allowed or refused: a panic
// would show as an internal error.
func FuzzAdmission(f *testing.F) {
	const everything = `{"spec":{"image":"m:0.3.11","transport":{"protocol":"RDMA","deviceResource":"a/b"},"connection":{"managed":{` +
		`"leader":{"extraArgs":["-v=1","-x"],"extraEnv":[{"name":"A"}],"resources":{"limits":{"memory":"1Gi"}}},"scaleIn":{},"members":[{` +
		`"capacityPerMember":"1Gi","maxUnavailable":"5%","hostPaths":[{"path":"/a"}],"securityContext":{"capabilities":{}},` +
		`"localDisks":[{"path":"/b","capacity":"1Gi","eviction":{"watermark":{"high":9,"low":1}}}]}]}}}}`
	seeds := []string{
		backendJSON, bindingJSON, podJSON, everything, `null`, `{}`, `[]`, `{"spec":{"backends":[],"replicas":3}}`,
		`{"spec":{"connection":{"external":{"endpoints":[null]}}}}`, `{"spec":{"connection":{"managed":{"members":[null]}}}}`,
		`{"spec":{"quota":{"total":"1e999999999","ceiling":" 1e-999999999 "}}}`,
	}
	for _, seed := range seeds {
		f.Add(seed, "")
		f.Add(seed, backendJSON)
		f.Add(everything, seed)
	}
	handler := newSettledFixture(f).handler
	f.Fuzz(func(t *testing.T, object, old string) {
		for _, kind := range []string{v1alpha1.KindBackend, v1alpha1.KindPool, v1alpha1.KindBinding, "Scale", "Pod"} {
			for _, path := range []string{"/default", "/validate", "/inject"} {
				answer := post(handler, path, reviewOf(kind, object, old))
				if answer.Code == http.StatusBadRequest {
					return
				}
				var review admissionv1.AdmissionReview
				if err := json.Unmarshal(answer.Body.Bytes(), &review); err != nil {
					t.Fatalf("%s of a %s: %d %s", path, kind, answer.Code, answer.Body)
				}
				if response := review.Response; !response.Allowed && response.Result.Code >= http.StatusInternalServerError {
					t.Fatalf("%s of a %s: %s", path, kind, response.Result.Message)
				}
			}
		}
	})
}
