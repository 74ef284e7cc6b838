package leader

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"go.uber.org/fx"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/clock"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/children"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/objects"
	"github.com/kvcache-operator/kvcache-operator/controllers/leader/election"
	"github.com/kvcache-operator/kvcache-operator/controllers/store"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/informers"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

// Observer reads a leader's objects. It remembers nothing.
type Observer struct {
	fx.In

	Config   base.Config
	Kube     kubernetes.Interface
	Caches   *informers.Caches
	Store    *store.Watcher
	Children *children.Children
	Clock    clock.Clock
}

// observation is all that is known of one managed backend's leader.
type observation struct {
	backend *v1alpha1.KVCacheBackend
	// deployment is nil unless the backend owns one.
	deployment *appsv1.Deployment
	sets       []*appsv1.ReplicaSet
	// currentSet is findCurrentSet, worked out at most once. Comparing templates is the dearest part of a pass.
	currentSet func() *appsv1.ReplicaSet
	// pods includes terminating Pods, but none that has finished.
	pods []*corev1.Pod
	// lease is nil if there is none. It may be foreign.
	lease *coordinationv1.Lease
	// snapshot is zero until the store has been polled.
	snapshot store.Snapshot
}

func (s *Observer) cached(backend *v1alpha1.KVCacheBackend) observation {
	o := observation{backend: backend, sets: s.Caches.ReplicaSets.OfBackend(backend.Name)}
	if deployment, found := s.Caches.Deployments.Get(o.name()); found && metav1.IsControlledBy(deployment, backend) {
		o.deployment = deployment
	}
	o.currentSet = sync.OnceValue(o.findCurrentSet)
	o.pods = slices.DeleteFunc(s.Caches.PodsOf(backend.Name, base.ComponentLeader), election.Finished)
	o.lease, _ = s.Caches.Leases.Get(o.name())
	o.snapshot, _ = s.Store.SnapshotOf(backend)
	return o
}

// live reads an observation's objects again from the API server, in the order that rollout.State asks for.
func (s *Observer) live(ctx context.Context, o observation) (observation, error) {
	deployment, found, err := s.Children.Deployments.Live(ctx, o.name())
	if err != nil {
		return o, err
	}
	if found && !metav1.IsControlledBy(deployment, o.backend) {
		return o, &children.ForeignError{Kind: "Deployment", Namespace: deployment.Namespace, Name: deployment.Name}
	}
	ours := metav1.ListOptions{LabelSelector: labels.FormatLabels(base.Selector(o.backend.Name, base.ComponentLeader))}
	sets, err := s.Kube.AppsV1().ReplicaSets(s.Config.StoreNamespace).List(ctx, ours)
	if err != nil {
		return o, fmt.Errorf("listing the leader's ReplicaSets: %w", err)
	}
	pods, err := s.Kube.CoreV1().Pods(s.Config.StoreNamespace).List(ctx, ours)
	if err != nil {
		return o, fmt.Errorf("listing the leader's Pods: %w", err)
	}
	o.deployment, o.sets, o.pods = deployment, objects.Pointers(sets.Items), slices.DeleteFunc(objects.Pointers(pods.Items), election.Finished)
	o.currentSet = sync.OnceValue(o.findCurrentSet)
	o.lease, _, err = s.Children.Leases.Live(ctx, o.name())
	return o, err
}

func (o observation) name() string { return base.LeaderName(o.backend.Name) }

// recorded returns status.leader as it was last written.
func (o observation) recorded() v1alpha1.LeaderStatus {
	if o.backend.Status.Leader == nil {
		return v1alpha1.LeaderStatus{}
	}
	return *o.backend.Status.Leader
}

// isNew means that the backend has had no other spec and no Pod, so a stale cache can hide no rival.
func (o observation) isNew() bool {
	hasNoWorkload := o.deployment == nil && len(o.sets)+len(o.pods) == 0
	neverLed := o.recorded().Since == nil && o.recorded().Transitions == 0
	return o.backend.Generation == 1 && hasNoWorkload && neverLed
}

func named(name string) func(*corev1.Pod) bool {
	return func(pod *corev1.Pod) bool { return pod.Name == name }
}
