//go:build bench

package scale

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"github.com/kvcache-operator/kvcache-operator/crds/client/clientset"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/tests/bench/figures"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness"
)

// TestConvergence gives each side a new cluster and a warm-up. kube-controller-manager stays off:
// making Pods would slow both sides alike, and so flatter the ratio.
func TestConvergence(t *testing.T) {
	var operator, plain time.Duration
	var reported v1alpha1.BackendStatus
	t.Run("operator", func(t *testing.T) {
		env := startCluster(t, harness.Options{WithoutControllers: true})
		operator = converge(t, env, func(prefix string, count int) { createBackends(t, env, prefix, count) })
		backend, err := env.KV.KVCacheV1alpha1().KVCacheBackends().Get(t.Context(), nameOf(prefixOf(backends), 0), metav1.GetOptions{})
		harness.Must(t, err)
		reported = backend.Status
	})
	t.Run("plain", func(t *testing.T) {
		if reported.Phase == "" {
			t.Fatal("the plain loop writes the status that the operator reported, so that side has to run first")
		}
		env := startCluster(t, harness.Options{WithoutControllers: true})
		idleHandlers(t, env)
		// With the operator's account, both sides pay the same for authorization and the audit log.
		loop := plainLoop{
			user: env.KV, kv: clientset.NewForConfigOrDie(env.OperatorConfig), kube: kubernetes.NewForConfigOrDie(env.OperatorConfig),
			status: reported,
		}
		env.WithoutWebhooks(t, func() {
			plain = converge(t, env, func(prefix string, count int) {
				inParallel(t, count, func(i int) error { return loop.create(t.Context(), nameOf(prefix, i)) })
			})
		})
	})
	if operator > 0 && plain > 0 {
		figures.Record(t, "converge_seconds", operator.Seconds())
		figures.Record(t, "converge_baseline_seconds", plain.Seconds())
		figures.Record(t, "converge_ratio", operator.Seconds()/plain.Seconds())
	}
}

func prefixOf(count int) string { return fmt.Sprint("of", count) }

// converge returns the time from the first backend's creation until every backend has its children and a phase.
func converge(t *testing.T, env *harness.Env, create func(prefix string, count int)) (took time.Duration) {
	t.Helper()
	children := len(childrenOf(harness.NewBackend("any")))
	var began time.Time
	for _, count := range []int{backends / 10, backends} {
		began = time.Now()
		create(prefixOf(count), count)
		took = awaitConverged(t, env, began, count, count*children).Sub(began)
		env.AwaitQuiet(t, "", 2*time.Second)
	}
	logRequests(t, env, began)
	return took
}

// awaitConverged returns when the API server finished the last child or the last first phase, by its audit log.
// The phase sums up the other handlers' conditions, so it is the last part of a backend's first status.
func awaitConverged(t *testing.T, env *harness.Env, since time.Time, wantPhases, wantChildren int) (last time.Time) {
	t.Helper()
	children, withPhase := 0, sets.New[string]()
	err := wait.PollUntilContextTimeout(t.Context(), time.Second, patience, false, func(context.Context) (bool, error) {
		children, withPhase = 0, sets.New[string]()
		for _, r := range env.Requests(t, since) {
			switch {
			case createsChild(r):
				children, last = children+1, r.Answered
			case writesPhase(r) && !withPhase.Has(r.Object.Name):
				withPhase.Insert(r.Object.Name)
				last = r.Answered
			}
		}
		return children >= wantChildren && len(withPhase) >= wantPhases, nil
	})
	if err != nil || children != wantChildren {
		t.Fatalf("%d of %d children were made, and %d of %d backends have a phase (error: %v)", children, wantChildren, len(withPhase), wantPhases, err)
	}
	return last
}

func createsChild(r harness.Request) bool {
	return r.Object.Namespace == harness.StoreNamespace && r.Object.Resource != "events" && r.Response.Code == http.StatusCreated
}

func writesPhase(r harness.Request) bool {
	return r.Object.Subresource == "status" && r.Response.Code == http.StatusOK && strings.Contains(r.URI, url.QueryEscape(phaseManager))
}

// idleHandlers takes the operator's Lease, so that it only serves the webhooks.
func idleHandlers(t *testing.T, env *harness.Env) {
	t.Helper()
	env.Operator.Stop(t)
	harness.Of(t, env.Kube.CoordinationV1().Leases(harness.Namespace)).Update(harness.OperatorName, func(lease *coordinationv1.Lease) {
		lease.Spec.HolderIdentity, lease.Spec.LeaseDurationSeconds = new("benchmark"), new(int32(time.Hour/time.Second))
	})
	env.Operator.Start(t)
}
