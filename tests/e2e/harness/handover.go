package harness

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// KeepCache asks for that many leader replicas with the default election and hand-over.
func KeepCache(replicas int32) BackendOption {
	return func(b *v1alpha1.KVCacheBackend) {
		Election(v1alpha1.ElectionKubernetes, replicas)(b)
		b.Leader().Handover = v1alpha1.HandoverKeepCache
	}
}

// ChangeLeader causes a change of leader, and returns what status says that the next one took over.
func (b *Backend) ChangeLeader(t testing.TB, cause func(leader corev1.Pod)) v1alpha1.HandoverStatus {
	t.Helper()
	leader := b.WaitServing(t)
	before := b.Wait(t, "status to name "+leader.Name, func(backend *v1alpha1.KVCacheBackend) error {
		if status := backend.Status; status.Handover == nil || status.Leader.Pod != leader.Name {
			return fmt.Errorf("it has %+v and %+v", status.Leader, status.Handover)
		}
		return nil
	}).Status.Leader.Since
	cause(leader)
	return *b.Wait(t, "the next leader's report", func(backend *v1alpha1.KVCacheBackend) error {
		if status := backend.Status; !before.Before(status.Leader.Since) || status.Handover == nil {
			return fmt.Errorf("status has %+v", status.Leader)
		}
		return nil
	}).Status.Handover
}

// HandOver is ChangeLeader for a cause that must keep the cache.
func (b *Backend) HandOver(t testing.TB, cause func(leader corev1.Pod)) v1alpha1.HandoverStatus {
	t.Helper()
	outcome := b.ChangeLeader(t, cause)
	if !outcome.Kept {
		t.Fatalf("the cache was not kept: %s: %s", outcome.Reason, outcome.Message)
	}
	return outcome
}

// DeleteLeader is the commonest cause.
func (b *Backend) DeleteLeader(t testing.TB) func(corev1.Pod) {
	return func(leader corev1.Pod) { b.env.DeletePod(t, leader) }
}
