// Package report joins backends, pools and Bindings into one account of each cache.
package report

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// Report is what the status command shows. Sizes are bytes, and one that was not observed is absent.
type Report struct {
	Backends []Backend `json:"backends"`
	// Bindings takes the place of Backends for a reader who may see nothing else.
	Bindings []Binding `json:"bindings,omitzero"`
	Problems []Problem `json:"problems"`
	// LessSafe are settings that may well be meant, and so are no problems.
	LessSafe []Problem `json:"lessSafe,omitempty"`
}

// Backend is one store with its pools.
type Backend struct {
	Name     string         `json:"name"`
	Phase    v1alpha1.Phase `json:"phase"`
	External bool           `json:"external"`
	Endpoint string         `json:"endpoint,omitempty"`
	// Election and Replicas are what the spec asks for.
	Election      v1alpha1.ElectionBackend `json:"electionBackend,omitempty"`
	Replicas      int32                    `json:"replicas,omitempty"`
	Leader        *v1alpha1.LeaderStatus   `json:"leader,omitempty"`
	Handover      *v1alpha1.HandoverStatus `json:"handover,omitempty"`
	CapacityBytes *int64                   `json:"capacityBytes,omitempty"`
	UsedBytes     *int64                   `json:"usedBytes,omitempty"`
	Groups        []v1alpha1.GroupStatus   `json:"groups,omitempty"`
	Members       []v1alpha1.MemberStatus  `json:"members,omitempty"`
	Moves         []v1alpha1.MoveStatus    `json:"moves,omitempty"`
	DrainedNodes  []string                 `json:"drainedNodes,omitempty"`
	Pools         []Pool                   `json:"pools,omitempty"`
}

// Pool is one pool with its Bindings.
type Pool struct {
	Name       string         `json:"name"`
	Phase      v1alpha1.Phase `json:"phase"`
	TotalBytes int64          `json:"totalBytes"`
	UsedBytes  *int64         `json:"usedBytes,omitempty"`
	Bindings   []Binding      `json:"bindings,omitempty"`
}

// Binding is one namespace's share.
type Binding struct {
	Namespace    string         `json:"namespace"`
	Name         string         `json:"name"`
	Phase        v1alpha1.Phase `json:"phase"`
	Domain       string         `json:"domain"`
	CeilingBytes int64          `json:"ceilingBytes"`
	GrantBytes   *int64         `json:"grantBytes,omitempty"`
	UsedBytes    *int64         `json:"usedBytes,omitempty"`

	Pool            string `json:"pool"`
	GuaranteedBytes *int64 `json:"guaranteedBytes,omitempty"`
	// Reach says whose clients can get at the domain. SharedWith are the other namespaces that may.
	Reach      v1alpha1.Reach `json:"reach,omitempty"`
	SharedWith []string       `json:"sharedWith,omitempty"`
	// Engines names the first 64 injected Pods, with their namespace if it is another.
	Engines []string `json:"engines,omitempty"`
}

// Build reports on the named backend. With no name it reports on all, and on the problems of pools
// and Bindings that reach no backend.
func Build(objects Objects, only string) Report {
	report := Report{Backends: []Backend{}, Problems: []Problem{}}
	bindingsOf := map[string][]Binding{}
	poolsOf := map[string][]Pool{}
	backendOf, leaderless := map[string]string{}, map[string]bool{}
	for _, backend := range objects.Backends {
		leaderless[backend.Name] = meta.IsStatusConditionFalse(backend.Status.Conditions, v1alpha1.ConditionLeaderAvailable)
	}
	for _, pool := range objects.Pools {
		backendOf[pool.Name] = pool.BackendName()
	}

	if objects.OnlyBindings {
		report.Bindings = []Binding{}
		for _, binding := range sorted(objects.Bindings) {
			report.Bindings = append(report.Bindings, describeBinding(binding))
		}
	}

	var ofBindings, ofPools []Problem
	for _, binding := range sorted(objects.Bindings) {
		if pool := binding.Spec.PoolRef.Name; only == "" || backendOf[pool] == only {
			bindingsOf[pool] = append(bindingsOf[pool], describeBinding(binding))
			ofBindings = append(ofBindings, problems(v1alpha1.KindBinding, binding, &binding.Status.CommonStatus, leaderless[backendOf[pool]])...)
		}
	}
	for _, pool := range sorted(objects.Pools) {
		if only == "" || pool.BackendName() == only {
			poolsOf[pool.BackendName()] = append(poolsOf[pool.BackendName()], describePool(pool, bindingsOf[pool.Name]))
			ofPools = append(ofPools, problems(v1alpha1.KindPool, pool, &pool.Status.CommonStatus, leaderless[pool.BackendName()])...)
		}
	}
	for _, backend := range sorted(objects.Backends) {
		if only == "" || backend.Name == only {
			report.Backends = append(report.Backends, describeBackend(backend, poolsOf[backend.Name]))
			report.Problems = append(report.Problems, problems(v1alpha1.KindBackend, backend, &backend.Status.CommonStatus, leaderless[backend.Name])...)
			report.Problems = append(report.Problems, keptDomains(backend)...)
		}
	}
	all := slices.Concat(report.Problems, ofPools, ofBindings)
	report.Problems = report.Problems[:0]
	for _, problem := range all {
		if problem.Condition == v1alpha1.ConditionSafeSettings {
			report.LessSafe = append(report.LessSafe, problem)
		} else {
			report.Problems = append(report.Problems, problem)
		}
	}
	return report
}

func describeBackend(backend *v1alpha1.KVCacheBackend, pools []Pool) Backend {
	status := &backend.Status
	described := Backend{
		Name: backend.Name, Phase: status.Phase, External: backend.Managed() == nil,
		Endpoint: v1alpha1.Address(status.Endpoints, v1alpha1.EndpointClient),
		Leader:   status.Leader, Handover: status.Handover, Groups: status.Groups, Pools: pools,
		Members: status.Members, Moves: status.Moves, DrainedNodes: status.DrainedNodes,
	}
	if !described.External {
		described.Election, described.Replicas = backend.Leader().Election(), backend.Leader().ReplicaCount()
	}
	if status.Capacity != nil {
		described.CapacityBytes, described.UsedBytes = bytes(&status.Capacity.Total), bytes(&status.Capacity.Used)
	}
	return described
}

func describePool(pool *v1alpha1.KVCachePool, bindings []Binding) Pool {
	described := Pool{Name: pool.Name, Phase: pool.Status.Phase, TotalBytes: pool.Spec.Quota.Total.Value(), Bindings: bindings}
	if pool.Status.Usage != nil {
		described.UsedBytes = bytes(&pool.Status.Usage.Total)
	}
	return described
}

func describeBinding(binding *v1alpha1.KVCachePoolBinding) Binding {
	var engines []string
	for _, pod := range binding.Status.UsedBy {
		engines = append(engines, strings.TrimPrefix(path.Join(pod.Namespace, pod.Name), binding.Namespace+"/"))
	}
	return Binding{
		Pool: binding.Spec.PoolRef.Name, GuaranteedBytes: bytes(binding.Spec.Quota.Guaranteed), Engines: engines, Reach: binding.Status.Reach, SharedWith: binding.Status.SharedWith,
		Namespace: binding.Namespace, Name: binding.Name, Phase: binding.Status.Phase, Domain: binding.Spec.Domain.TenantID(),
		CeilingBytes: binding.Spec.Quota.Ceiling.Value(), GrantBytes: bytes(binding.Status.EffectiveQuota), UsedBytes: bytes(binding.Status.Usage),
	}
}

func bytes(quantity *resource.Quantity) *int64 {
	if quantity == nil {
		return nil
	}
	return new(quantity.Value())
}

func sorted[T metav1.Object](objects []T) []T {
	return slices.SortedFunc(slices.Values(objects), func(a, b T) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
}
