package webhook

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
	"github.com/kvcache-operator/kvcache-operator/render/running"
	"github.com/kvcache-operator/kvcache-operator/render/tenants"
)

// The methods in this file make a view a rules.Running.

func (v *view) Store(backend *v1alpha1.KVCacheBackend) running.Store {
	return v.caches.Running(backend)
}

func (v *view) Engines(binding *v1alpha1.KVCachePoolBinding) []*corev1.Pod {
	return slices.DeleteFunc(v.caches.PodsNaming(binding), func(pod *corev1.Pod) bool {
		return pod.Namespace != binding.Namespace && !slices.Contains(binding.Spec.SharedWith, pod.Namespace)
	})
}

// Tenant makes a view a rules.Tenants. The policy has the name even while the ledger's record is refused.
func (v *view) Tenant(backend, public string) string {
	for _, name := range []string{base.LedgerName(backend), base.PolicyName(backend)} {
		if stored, found := v.caches.ConfigMaps.Get(name); found {
			if tenant := tenants.Find(cmp.Or(stored.Data[base.LedgerKey], stored.Data[base.PolicyKey]), public); tenant != "" {
				return tenant
			}
		}
	}
	return tenants.Find("", public)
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
	leader := a.caches.RunningLeader(candidate)
	if leader.Current == nil {
		return ""
	}
	candidate.Spec.Image = leader.Current.Inputs.Image
	candidate.Leader().Handover = cmp.Or(candidate.Leader().Handover, leader.Current.Inputs.Leader.Handover)
	if leader.Wanted(a.config, candidate).Stamp != leader.Current.Stamp {
		return ""
	}
	if candidate.Leader().Image == "" {
		return candidate.Spec.Image
	}
	store := a.caches.Running(candidate)
	for _, group := range candidate.Groups() {
		if runs := store.Group(group.Name).Current; runs != nil && group.Image == "" {
			return runs.Inputs.Image
		}
	}
	return ""
}
