package webhook

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
)

// The methods in this file make a view a rules.Running.

func (v *view) ServingLeader(backend *v1alpha1.KVCacheBackend) (serving *appsv1.ReplicaSet) {
	if backend.Status.Leader == nil {
		return nil
	}
	if pod, found := v.caches.Pods.Get(backend.Status.Leader.Pod); found && v.caches.OwnsLeaderPod(backend, pod) {
		serving, _ = v.caches.ReplicaSets.Get(metav1.GetControllerOfNoCopy(pod).Name)
	}
	return serving
}

func (v *view) Members(backend *v1alpha1.KVCacheBackend) []*corev1.Pod {
	return slices.DeleteFunc(v.caches.PodsOf(backend.Name, base.ComponentMember), func(pod *corev1.Pod) bool {
		runs := func(c corev1.ContainerStatus) bool { return c.Name == memberrender.Container && c.State.Running != nil }
		return pod.DeletionTimestamp != nil || !slices.ContainsFunc(pod.Status.ContainerStatuses, runs)
	})
}

// Nodes reads page by page, since a node is large.
func (v *view) Nodes(group *v1alpha1.MemberGroup) (sets.Set[string], bool) {
	names := sets.New[string]()
	for options := (metav1.ListOptions{LabelSelector: labels.Set(group.NodeSelector).String(), Limit: 200}); ; {
		page, err := v.kube.CoreV1().Nodes().List(v.ctx, options)
		if err != nil {
			return nil, false
		}
		for i := range page.Items {
			if memberrender.SelectsNode(group, &page.Items[i]) {
				names.Insert(page.Items[i].Name)
			}
		}
		if options.Continue = page.Continue; options.Continue == "" {
			return names, true
		}
	}
}

// adoptedImage returns the image of a store that a new backend will adopt, if the backend would run it
// unchanged with that. So an image that was defaulted once stays, as it does through an update.
func (a *admitter) adoptedImage(backend *v1alpha1.KVCacheBackend) string {
	live, found := a.caches.Deployments.Get(base.LeaderName(backend.Name))
	if !found || backend.Managed() == nil || live.DeletionTimestamp != nil {
		return ""
	}
	candidate := backend.Defaulted()
	for _, container := range live.Spec.Template.Spec.Containers {
		candidate.Spec.Image = container.Image
		if _, unchanged := leaderrender.KeepLeader(a.config, candidate, live); unchanged {
			return container.Image
		}
	}
	return ""
}
