//go:build e2e

package e2e

import (
	"testing"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/tests/e2e/harness"
)

func TestRestoreAdoptsTheStoreAndAForcedDeletionHandsOverNoKey(t *testing.T) {
	t.Parallel()
	backend := env.NewBackend(t, "restore", harness.Election(v1alpha1.ElectionSupervisor, 2))
	binding, client := backend.NewTenant(t, "chat")
	keys := harness.Keys{Prefix: "kept", Count: 500, Bytes: 4096}
	client.Fill(t, keys)
	pods := backend.Pods(t)

	restoreBackend, restorePool, restoreBinding := backend.Lose(t), binding.Pool.Lose(t), binding.Lose(t)
	restoreBackend()
	backend.WaitReady(t)
	membersAwaitEvent(t, backend, "DomainsKept", "1 domains")
	restoreBinding()
	restorePool()
	binding.WaitReady(t)
	client.RequireKeys(t, keys)
	env.RequireUndisturbed(t, pods...)

	binding.Lose(t)
	heir := binding.Pool.NewBinding(t, "chat", "32Mi", func(b *v1alpha1.KVCachePoolBinding) { b.Spec.Domain.BlockSize = 16 })
	heir.WaitReady(t)
	if inherited := heir.NewClient(t).Readable(t, keys); inherited > 0 {
		t.Errorf("the next holder reads %d of the old keys", inherited)
	}
}
