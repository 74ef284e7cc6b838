package running

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
)

// Settled returns what a backend runs once its spec is in force, with one member in each group.
func Settled(cfg base.Config, backend *v1alpha1.KVCacheBackend) Store {
	if backend.Managed() == nil {
		return Store{}
	}
	backend = backend.Defaulted()
	leader := leaderrender.InputsOf(cfg, backend).Render(cfg, backend.Name)
	s := Store{Leader: Leader{Current: leader, Serving: leader, Records: []*leaderrender.Record{leader}}}
	for _, spec := range backend.Groups() {
		record := memberrender.InputsOf(cfg, backend, &spec).Render(cfg, backend.Name)
		set := memberrender.DaemonSet(cfg, backend, &spec, record)
		pod := &corev1.Pod{ObjectMeta: set.Spec.Template.ObjectMeta, Spec: set.Spec.Template.Spec}
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: memberrender.Container, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}}
		s.Groups = append(s.Groups, Group{Name: spec.Name, Set: set, Current: record, Records: []*memberrender.Record{record}, Pods: []*corev1.Pod{pod}})
	}
	return s
}
