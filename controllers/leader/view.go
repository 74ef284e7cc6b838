package leader

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kvcache-operator/kvcache-operator/controllers/children"
	"github.com/kvcache-operator/kvcache-operator/controllers/leader/election"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/informers"
	"github.com/kvcache-operator/kvcache-operator/informers/store"
	"github.com/kvcache-operator/kvcache-operator/render"
)

// view is all that is known of one managed backend's leader.
type view struct {
	backend *v1alpha1.KVCacheBackend
	// deployment is nil unless the backend owns one.
	deployment *appsv1.Deployment
	sets       []*appsv1.ReplicaSet
	// pods includes terminating Pods, but none that has finished.
	pods []*corev1.Pod
	// lease is nil if there is none. It may be foreign.
	lease *coordinationv1.Lease
	// snapshot is zero until the store has been polled.
	snapshot store.Snapshot
}

func (s *shared) cached(backend *v1alpha1.KVCacheBackend) view {
	v := view{backend: backend, sets: s.Caches.ReplicaSets.OfBackend(backend.Name)}
	if deployment, found := s.Caches.Deployments.Get(v.name()); found && metav1.IsControlledBy(deployment, backend) {
		v.deployment = deployment
	}
	v.pods = slices.DeleteFunc(s.Caches.PodsOf(backend.Name, render.ComponentLeader), election.Finished)
	v.lease, _ = s.Caches.Leases.Get(v.name())
	v.snapshot, _ = s.Store.SnapshotOf(backend)
	return v
}

// live reads a view's objects again from the API server, in the order that rollout.State asks for.
func (s *shared) live(ctx context.Context, v view) (view, error) {
	deployment, found, err := s.Children.Deployments.Live(ctx, v.name())
	if err != nil {
		return v, err
	}
	if found && !metav1.IsControlledBy(deployment, v.backend) {
		return v, &children.ForeignError{Kind: "Deployment", Namespace: deployment.Namespace, Name: deployment.Name}
	}
	ours := metav1.ListOptions{LabelSelector: labels.FormatLabels(render.Selector(v.backend.Name, render.ComponentLeader))}
	sets, err := s.Kube.AppsV1().ReplicaSets(s.Config.StoreNamespace).List(ctx, ours)
	if err != nil {
		return v, fmt.Errorf("listing the leader's ReplicaSets: %w", err)
	}
	pods, err := s.Kube.CoreV1().Pods(s.Config.StoreNamespace).List(ctx, ours)
	if err != nil {
		return v, fmt.Errorf("listing the leader's Pods: %w", err)
	}
	v.deployment, v.sets, v.pods = deployment, informers.Pointers(sets.Items), slices.DeleteFunc(informers.Pointers(pods.Items), election.Finished)
	v.lease, _, err = s.Children.Leases.Live(ctx, v.name())
	return v, err
}

func (v view) name() string { return render.LeaderName(v.backend.Name) }

// recorded returns status.leader as it was last written.
func (v view) recorded() v1alpha1.LeaderStatus {
	if v.backend.Status.Leader == nil {
		return v1alpha1.LeaderStatus{}
	}
	return *v.backend.Status.Leader
}

// isNew means that the backend has had no other spec and no Pod, so a stale cache can hide no rival.
func (v view) isNew() bool {
	return v.backend.Generation == 1 && v.deployment == nil && len(v.sets)+len(v.pods) == 0 && v.recorded().Since == nil && v.recorded().Transitions == 0
}

func named(name string) func(*corev1.Pod) bool {
	return func(pod *corev1.Pod) bool { return pod.Name == name }
}
