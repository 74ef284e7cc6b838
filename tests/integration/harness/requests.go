package harness

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness/controlplane"
)

// Request is a line of the API server's audit log.
type Request = controlplane.Request

// Requests returns what the operator's replicas have asked of the API server since a time.
func (e *Env) Requests(tb testing.TB, since time.Time) []Request {
	tb.Helper()
	requests, err := e.plane.Requests(since)
	Must(tb, err)
	return requests
}

// Writes returns the operator's writes since a time, failed ones too, apart from those to its own Lease.
// Only objects whose name starts with prefix count, which takes in a backend's children and Events.
func (e *Env) Writes(tb testing.TB, since time.Time, prefix string) []Request {
	tb.Helper()
	return slices.DeleteFunc(e.Requests(tb, since), func(r Request) bool {
		ownLease := r.Object.Resource == "leases" && r.Object.Namespace == Namespace
		return !r.IsWrite() || ownLease || !strings.HasPrefix(r.Object.Name, prefix)
	})
}

// AwaitQuiet waits until the operator has, for a span, written no object whose name starts with prefix.
func (e *Env) AwaitQuiet(tb testing.TB, prefix string, span time.Duration) {
	tb.Helper()
	began := time.Now()
	Eventually(tb, "the operator to stop writing", func() error {
		if writes := e.Writes(tb, time.Now().Add(-span), prefix); len(writes) > 0 || time.Since(began) < span {
			return fmt.Errorf("it lately sent %v", writes[:min(len(writes), 10)])
		}
		return nil
	})
}

func (e *Env) forbiddenRequests() error {
	requests, err := e.plane.Requests(time.Time{})
	if err != nil {
		return err
	}
	refused := sets.New[string]()
	for _, request := range requests {
		if request.Forbidden() && !e.rightsMayLapse {
			refused.Insert(request.String())
		}
	}
	if refused.Len() == 0 {
		return nil
	}
	return fmt.Errorf("the chart's RBAC forbade these requests of the operator:\n  %s", strings.Join(sets.List(refused), "\n  "))
}
