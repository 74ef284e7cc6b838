package network

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/informers"
	"github.com/kvcache-operator/kvcache-operator/render/network"
	"github.com/kvcache-operator/kvcache-operator/render/tenants"
)

func (h *handler) watchClients() {
	addBinding := func(binding *v1alpha1.KVCachePoolBinding) {
		name, _ := h.Caches.BackendOfBinding(binding)
		if backend, found := h.Caches.Backends.Get(name); found && backend.KeepsUnboundOut() {
			h.queue.Add(name)
		}
	}
	h.Caches.Pools.Watch(func(event informers.Event[*v1alpha1.KVCachePool]) {
		if event.ChangesSpec() {
			h.queue.Add(event.Object.BackendName())
		}
	})
	h.Caches.Bindings.Watch(func(event informers.Event[*v1alpha1.KVCachePoolBinding]) {
		if event.ChangesIdentity() || refused(event.Old) != refused(event.Object) || !slices.Equal(event.Old.Spec.SharedWith, event.Object.Spec.SharedWith) {
			addBinding(event.Object)
		}
	})
	h.Caches.Pods.Watch(func(event informers.Event[*corev1.Pod]) {
		if event.Object.Spec.HostNetwork {
			h.queue.Add(informers.BackendOf(event.Object))
		}
	})
	h.Caches.WatchEngines(addBinding)
	h.Caches.WatchAllowedNamespaces(h.queue.Add)
}

func refused(binding *v1alpha1.KVCachePoolBinding) bool {
	return binding.Status.Claim == v1alpha1.ClaimRefused
}

func (h *handler) clientsOf(backend *v1alpha1.KVCacheBackend) (clients network.Clients) {
	for _, pool := range h.Caches.Pools.OfBackend(backend.Name) {
		for _, binding := range slices.DeleteFunc(h.Caches.Bindings.ByIndex(informers.IndexPool, pool.Name), refused) {
			namespaces, pods := tenants.Sharers(binding, pool, h.Caches.NamespaceLabels), h.Caches.PodsNaming(binding)
			// A namespace that the pool no longer allows keeps the engines that it has.
			runs := tenants.Shown(binding) != "" || binding.Status.Claim == v1alpha1.ClaimHeld
			runs = runs && slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return pod.Namespace == binding.Namespace })
			if runs || pool.Spec.Allows(h.Caches.NamespaceLabels(binding.Namespace)) {
				namespaces = append(namespaces, binding.Namespace)
			}
			clients.Namespaces = append(clients.Namespaces, namespaces...)
			clients.Pods = append(clients.Pods, slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !slices.Contains(namespaces, pod.Namespace) })...)
		}
	}
	return clients
}
