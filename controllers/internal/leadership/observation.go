// Package leadership reads the state of a backend's masters, in the one way that the leader, failover and
// leaderstatus handlers share.
package leadership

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
	"github.com/kvcache-operator/kvcache-operator/controllers/store"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/informers"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/render/running"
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

// Observation is all that is known of one managed backend's leader.
type Observation struct {
	Backend *v1alpha1.KVCacheBackend
	// Deployment is nil unless the backend owns one.
	Deployment *appsv1.Deployment
	Sets       []*appsv1.ReplicaSet
	// CurrentSet is findCurrentSet, worked out at most once. Comparing templates is the dearest part of a pass.
	CurrentSet func() *appsv1.ReplicaSet
	// Pods includes terminating Pods, but none that has finished.
	Pods []*corev1.Pod
	// Lease is nil if there is none. It may be foreign.
	Lease *coordinationv1.Lease
	// Running says what the Deployment and the Pods were made from.
	Running running.Leader
	// Snapshot is zero until the store has been polled.
	Snapshot store.Snapshot
}

// Cached observes a backend through the caches alone.
func (s *Observer) Cached(backend *v1alpha1.KVCacheBackend) Observation {
	o := Observation{Backend: backend, Sets: s.Caches.ReplicaSets.OfBackend(backend.Name)}
	if deployment, found := s.Caches.Deployments.Get(o.Name()); found && metav1.IsControlledBy(deployment, backend) {
		o.Deployment = deployment
	}
	o.Pods = slices.DeleteFunc(s.Caches.PodsOf(backend.Name, base.ComponentLeader), base.PodFinished)
	o.Lease, _ = s.Caches.Leases.Get(o.Name())
	o.Snapshot, _ = s.Store.SnapshotOf(backend)
	return o.Joined(s.Caches.Records.OfBackend(backend.Name))
}

// Live reads an observation's objects again from the API server, in the order that rollout.State asks for.
func (s *Observer) Live(ctx context.Context, o Observation) (Observation, error) {
	deployment, found, err := s.Children.Deployments.Live(ctx, o.Name())
	if err != nil {
		return o, err
	}
	if found && !metav1.IsControlledBy(deployment, o.Backend) {
		return o, &children.ForeignError{Kind: "Deployment", Namespace: deployment.Namespace, Name: deployment.Name}
	}
	ours := metav1.ListOptions{LabelSelector: labels.FormatLabels(base.Selector(o.Backend.Name, base.ComponentLeader))}
	sets, err := s.Kube.AppsV1().ReplicaSets(s.Config.StoreNamespace).List(ctx, ours)
	if err != nil {
		return o, fmt.Errorf("listing the leader's ReplicaSets: %w", err)
	}
	pods, err := s.Kube.CoreV1().Pods(s.Config.StoreNamespace).List(ctx, ours)
	if err != nil {
		return o, fmt.Errorf("listing the leader's Pods: %w", err)
	}
	o.Deployment, o.Sets, o.Pods = deployment, objects.Pointers(sets.Items), slices.DeleteFunc(objects.Pointers(pods.Items), base.PodFinished)
	o.Lease, _, err = s.Children.Leases.Live(ctx, o.Name())
	return o.Joined(s.Caches.Records.OfBackend(o.Backend.Name)), err
}

// Joined works out what follows from the Observation's objects and the backend's records.
func (o Observation) Joined(revisions []*appsv1.ControllerRevision) Observation {
	o.Running = running.LeaderOf(o.Backend, running.Objects{Revisions: revisions, Deployment: o.Deployment, ReplicaSets: o.Sets, Pods: o.Pods, Lease: o.Lease})
	o.CurrentSet = sync.OnceValue(o.findCurrentSet)
	return o
}

// Name is that of the leader's Deployment, Service and Lease.
func (o Observation) Name() string { return base.LeaderName(o.Backend.Name) }

// Recorded returns status.leader as it was last written.
func (o Observation) Recorded() v1alpha1.LeaderStatus {
	if o.Backend.Status.Leader == nil {
		return v1alpha1.LeaderStatus{}
	}
	return *o.Backend.Status.Leader
}

// IsNew means that the backend has had no other spec and no Pod, so a stale cache can hide no rival.
func (o Observation) IsNew() bool {
	hasNoWorkload := o.Deployment == nil && len(o.Sets)+len(o.Pods) == 0
	neverLed := o.Recorded().Since == nil && o.Recorded().Transitions == 0
	return o.Backend.Generation == 1 && hasNoWorkload && neverLed
}

func Named(name string) func(*corev1.Pod) bool {
	return func(pod *corev1.Pod) bool { return pod.Name == name }
}
