package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"mime"
	"net/http"
	"runtime/debug"
	"time"

	"golang.org/x/sync/semaphore"
	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/kvcache-operator/kvcache-operator/webhook/rules"
)

const (
	// maxBodyBytes fits an object and its old version, each at the API server's limit of 3 MiB.
	maxBodyBytes = 7 << 20
	// decisionTimeout bounds the live reads of one decision.
	decisionTimeout = 4 * time.Second
)

// The values of the requests metric's result label.
const (
	resultAllowed = "allowed"
	resultRefused = "refused"
	resultError   = "error"
)

// verdict is what a webhook adds to a request, whether it allows it or not.
type verdict struct {
	patch    []byte
	warnings []string
}

// decider judges one request. An *apierrors.StatusError refuses it; any other error means that
// no decision was reached, which refuses it too.
type decider func(context.Context, *admissionv1.AdmissionRequest) (verdict, error)

// endpoint speaks the AdmissionReview protocol for one decider.
type endpoint struct {
	name    string
	decide  decider
	metrics *metrics
	log     *slog.Logger
	// memory is shared by all endpoints.
	memory *semaphore.Weighted
}

func (e endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	started, result := time.Now(), resultError
	defer func() { e.metrics.observe(e.name, result, time.Since(started)) }()

	weight := weightOf(r.ContentLength)
	if e.memory.Acquire(r.Context(), weight) != nil {
		return
	}
	defer e.memory.Release(weight)
	review, code, err := readReview(w, r)
	if err != nil {
		e.log.Debug("Rejected a request that is not an admission review", "webhook", e.name, "error", err)
		http.Error(w, err.Error(), code)
		return
	}
	review.Response, result = e.respond(r.Context(), review.Request)
	review.Request = nil
	w.Header().Set("Content-Type", "application/json")
	if err := json.NewEncoder(w).Encode(review); err != nil {
		result = resultError
		e.log.Debug("Could not send an admission response", "webhook", e.name, "error", err)
	}
}

func readReview(w http.ResponseWriter, r *http.Request) (review *admissionv1.AdmissionReview, code int, err error) {
	if media, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); media != "application/json" {
		return nil, http.StatusUnsupportedMediaType, errors.New("the Content-Type must be application/json")
	}
	errTooLarge := fmt.Errorf("the body is larger than %d bytes", maxBodyBytes)
	if r.ContentLength > maxBodyBytes {
		return nil, http.StatusRequestEntityTooLarge, errTooLarge
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, http.StatusRequestEntityTooLarge, errTooLarge
	} else if err != nil {
		return nil, http.StatusRequestTimeout, fmt.Errorf("read the body: %w", err)
	}
	review = &admissionv1.AdmissionReview{}
	if err := kjson.Unmarshal(body, review); err != nil {
		return nil, http.StatusBadRequest, fmt.Errorf("decode the body: %w", err)
	}
	if review.GroupVersionKind() != admissionv1.SchemeGroupVersion.WithKind("AdmissionReview") || review.Request == nil {
		return nil, http.StatusBadRequest, errors.New("the body must be an admission.k8s.io/v1 AdmissionReview with a request")
	}
	return review, http.StatusOK, nil
}

func (e endpoint) respond(ctx context.Context, request *admissionv1.AdmissionRequest) (*admissionv1.AdmissionResponse, string) {
	v, err := e.decideSafely(ctx, request)
	response := &admissionv1.AdmissionResponse{UID: request.UID, Allowed: err == nil, Warnings: rules.Result{Warnings: v.warnings}.Brief().Warnings}
	if err == nil {
		if len(v.patch) > 0 {
			response.Patch, response.PatchType = v.patch, new(admissionv1.PatchTypeJSONPatch)
		}
		return response, resultAllowed
	}
	if refusal, ok := err.(*apierrors.StatusError); ok { //nolint:errorlint // A wrapped one is a failed read, not a refusal.
		response.Result = &refusal.ErrStatus
		return response, resultRefused
	}
	e.log.Error("Could not decide on a request", "webhook", e.name, "kind", request.Kind.Kind,
		"namespace", request.Namespace, "name", request.Name, "error", err)
	response.Result = &metav1.Status{
		Status:  metav1.StatusFailure,
		Code:    http.StatusInternalServerError,
		Reason:  metav1.StatusReasonInternalError,
		Message: "could not check the request; try again: " + err.Error(),
	}
	return response, resultError
}

func (e endpoint) decideSafely(ctx context.Context, request *admissionv1.AdmissionRequest) (_ verdict, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			e.log.Error("Recovered from a panic", "webhook", e.name, "stack", string(debug.Stack()))
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	ctx, cancel := context.WithTimeout(ctx, decisionTimeout)
	defer cancel()
	return e.decide(ctx, request)
}
