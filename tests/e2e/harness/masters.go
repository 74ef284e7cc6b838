package harness

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/render/tenants"
)

const adminPort = 9003

// Master is what a leader Pod says of itself on /health.
type Master struct {
	Pod           corev1.Pod `json:"-"`
	Reachable     bool       `json:"-"`
	Serving       bool       `json:"service_ready"`
	LeaderAddress string     `json:"leader_address"`
}

// Health asks one leader Pod.
func (e *Env) Health(pod corev1.Pod) Master {
	ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
	defer cancel()
	master := Master{Pod: pod}
	response, err := e.Request(ctx, pod, adminPort, http.MethodGet, "/health", nil)
	master.Reachable = err == nil && response.Status == http.StatusOK && json.Unmarshal(response.Body, &master) == nil
	return master
}

func (e *Env) healthOfAll(pods []corev1.Pod) []Master {
	masters := make([]Master, len(pods))
	var asking sync.WaitGroup
	for i, pod := range pods {
		asking.Go(func() { masters[i] = e.Health(pod) })
	}
	asking.Wait()
	return masters
}

func serving(masters []Master) (pods []corev1.Pod) {
	for _, master := range masters {
		if master.Serving {
			pods = append(pods, master.Pod)
		}
	}
	return pods
}

// Masters asks every leader Pod, terminating ones included.
func (b *Backend) Masters(t testing.TB) []Master {
	t.Helper()
	pods, err := b.listPods(context.Background(), leaders)
	check(t, "listing the leaders of "+b.Name, err)
	return b.env.healthOfAll(pods)
}

// WaitServing returns the Pod whose master serves, by the masters' own word and so with the operator down too.
// It waits out the former leaders, but accepts one whose container has restarted since.
func (b *Backend) WaitServing(t testing.TB, former ...corev1.Pod) (leader corev1.Pod) {
	t.Helper()
	Eventually(t, "a master of "+b.Name+" to serve", func() error {
		pods := serving(b.Masters(t))
		if len(pods) != 1 {
			return fmt.Errorf("%d masters serve", len(pods))
		}
		leader = pods[0]
		if life, ok := Lives(former...)[leader.Name]; ok && life == Lives(leader)[leader.Name] {
			return fmt.Errorf("%s still serves", leader.Name)
		}
		return nil
	})
	return leader
}

// WaitStandbys waits until exactly that many live Pods answer as standbys that know of a leader.
func (b *Backend) WaitStandbys(t testing.TB, count int) {
	t.Helper()
	Eventually(t, fmt.Sprintf("%d standbys of %s", count, b.Name), func() error {
		standbys := slices.DeleteFunc(b.Masters(t), func(m Master) bool {
			return m.Serving || m.LeaderAddress == "" || m.Pod.DeletionTimestamp != nil
		})
		if len(standbys) != count {
			return fmt.Errorf("there are %d", len(standbys))
		}
		return nil
	})
}

// Admin sends a request to the admin port of the serving master, once there is one.
func (b *Backend) Admin(t testing.TB, method, path, body string) Response {
	t.Helper()
	leader := b.WaitServing(t)
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	response, err := b.env.Request(ctx, leader, adminPort, method, path, []byte(body))
	check(t, method+" "+path+" on "+leader.Name, err)
	return response
}

type tenantRecord struct {
	Tenant    string `json:"tenant_id"`
	Requested int64  `json:"requested_quota_bytes"`
	Charged   int64  `json:"charged_bytes"`
}

func (b *Backend) tenants(t testing.TB) []tenantRecord {
	t.Helper()
	var list struct {
		Data []tenantRecord `json:"data"`
	}
	response := b.Admin(t, http.MethodGet, "/api/v1/tenant_quotas", "")
	if response.Status != http.StatusOK || json.Unmarshal(response.Body, &list) != nil {
		t.Fatalf("listing the quotas of %s: %d %s", b.Name, response.Status, response.Body)
	}
	return list.Data
}

// Quotas returns the bytes that the serving master has on record as each tenant's request.
func (b *Backend) Quotas(t testing.TB) map[string]int64 {
	t.Helper()
	quotas := map[string]int64{}
	for _, record := range b.tenants(t) {
		quotas[tenants.Domain(record.Tenant)] += record.Requested
	}
	return quotas
}

// Charged returns the bytes that the serving master charges to the Binding now. Its status can be 30 s behind.
func (b *Binding) Charged(t testing.TB) int64 {
	t.Helper()
	shown := tenants.Shown(b.Get(t))
	for _, record := range b.Pool.Backend.tenants(t) {
		if tenants.Public(record.Tenant) == shown {
			return record.Charged
		}
	}
	return 0
}

// ForbidTwoMasters samples the leader Pods until the test ends, and fails it if two reachable ones serve at once.
func (b *Backend) ForbidTwoMasters(t testing.TB) {
	ctx, stop := context.WithCancel(context.Background())
	var sampling sync.WaitGroup
	t.Cleanup(func() { stop(); sampling.Wait() })
	sampling.Go(func() {
		var pods []corev1.Pod
		for ; ctx.Err() == nil; time.Sleep(pollInterval) {
			listing, cancel := context.WithTimeout(ctx, time.Second)
			if fresh, err := b.listPods(listing, leaders); err == nil {
				pods = fresh
			}
			cancel()
			if first, second, found := b.env.overlap(pods); found {
				t.Errorf("%s and %s served at once at %s", first, second, time.Now().Format("15:04:05.000"))
				return
			}
		}
	})
}

// overlap tells two masters from a handover between two answers: one must serve both before and after the other.
func (e *Env) overlap(pods []corev1.Pod) (first, second string, found bool) {
	if len(pods) < 2 {
		return "", "", false
	}
	both := serving(e.healthOfAll(pods))
	if len(both) < 2 || both[0].Status.PodIP == both[1].Status.PodIP {
		return "", "", false
	}
	return both[0].Name, both[1].Name, e.Health(both[1]).Serving && e.Health(both[0]).Serving
}
