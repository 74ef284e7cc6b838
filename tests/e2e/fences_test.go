//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/render/tenants"
	"github.com/kvcache-operator/kvcache-operator/tests/e2e/harness"
)

var teamKeys = harness.Keys{Prefix: "team", Count: 20, Bytes: 4096}

// requireRefused fails unless admission refuses a Pod of the Binding, for that reason.
func requireRefused(t *testing.T, binding *harness.Binding, reason string) {
	t.Helper()
	harness.Eventually(t, "a Pod to be refused", func() error {
		pod := binding.Injected(env.ClientPod(binding.Namespace), "Generic")
		if _, err := env.Kube.CoreV1().Pods(pod.Namespace).Create(t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}); !strings.Contains(fmt.Sprint(err), reason) {
			return fmt.Errorf("it got %v", fmt.Sprint(err))
		}
		return nil
	})
}

// requireNoAccess has a client try to read, replace and remove the team's keys, and to write others.
func requireNoAccess(t *testing.T, intruder *harness.Client) {
	t.Helper()
	key := teamKeys.Prefix + "-0"
	if read := intruder.Readable(t, teamKeys); read > 0 || intruder.Exists(t, key) > 0 || intruder.Remove(t, key) == 0 || intruder.TryPut(t, key, []byte("theirs")) == 0 {
		t.Errorf("%s reads %d keys, or can find, remove or put one", intruder.Pod.Name, read)
	}
}

func teamsStayApart(t *testing.T) {
	t.Parallel()
	backend := env.NewBackend(t, "apart")
	victim, owner := backend.NewInjectedClient(t, "16Mi")
	other, neighbour := backend.NewInjectedClient(t, "16Mi")
	owner.Fill(t, teamKeys)
	tenant, charged := victim.Tenant(t), victim.Charged(t)

	shown := env.Kubectl(t, "get", "kvcache,events", "-A", "-o", "yaml") + env.Kubectl(t, "get", "pods", "-n", other.Namespace, "-o", "yaml") + env.Logs(neighbour.Pod)
	if secret := strings.TrimPrefix(tenant, tenants.Public(tenant)); len(secret) < 16 || strings.Contains(shown, secret) {
		t.Errorf("the secret %q of %s shows", secret, tenant)
	}
	for _, guess := range []string{victim.Domain, victim.Get(t).Status.Tenant, ""} {
		requireNoAccess(t, other.NewClient(t, harness.ClientEnv("MOONCAKE_TENANT_ID", guess)))
	}
	if read := neighbour.Readable(t, teamKeys); read > 0 || victim.Charged(t) != charged {
		t.Errorf("the neighbour reads %d keys, and the team's charge went from %d to %d", read, charged, victim.Charged(t))
	}
	owner.RequireKeys(t, teamKeys)
	requireRefused(t, victim.From(other.Namespace), "shares no KVCachePoolBinding")

	t.Log("a namespace that the pool no longer allows gets no new Pod, and is shut out once its last has gone")
	leader, idle := backend.WaitServing(t), idlePod(t, other.Namespace)
	other.Pool.Edit(t, func(p *v1alpha1.KVCachePool) {
		p.Spec.AllowedNamespaces = &metav1.LabelSelector{MatchLabels: map[string]string{"allowed": "true"}}
	})
	requireRefused(t, other, "allows only namespaces")
	other.WaitCondition(t, v1alpha1.ConditionNamespaceAllowed, metav1.ConditionFalse, "")
	requireReach(t, idle, leader, base.RPCPort, true)
	env.DeletePod(t, neighbour.Pod)
	requireReach(t, idle, leader, base.RPCPort, false)
}

func aShareBeginsAndEnds(t *testing.T) {
	t.Parallel()
	backend := env.NewBackend(t, "share")
	binding, owner := backend.NewInjectedClient(t, "16Mi")
	dev := binding.From(env.NewNamespace(t, "dev"))
	owner.Fill(t, teamKeys)
	binding.ShareWith(t, dev.Namespace)
	guest := dev.NewInjectedClient(t)
	guest.RequireKeys(t, teamKeys)
	guest.Put(t, "from-dev", []byte("value"))
	owner.RequireValue(t, "from-dev", []byte("value"))
	if users := binding.Get(t).Status.UsedBy; !slices.Contains(users, v1alpha1.Reference{Kind: "Pod", Namespace: dev.Namespace, Name: guest.Pod.Name}) {
		t.Errorf("it is used by %v", users)
	}
	requireMentions(t, "status", harness.MustRun(t, "kubectl-kvcache", "status", backend.Name), binding.Namespace+","+dev.Namespace)

	t.Log("off the list, its running Pod loses the cache and the owner keeps it")
	known := binding.Tenant(t)
	binding.ShareWith(t)
	requireRefused(t, dev, "shares no KVCachePoolBinding")
	requireReach(t, guest.Pod, backend.WaitServing(t), base.RPCPort, false)
	requireMentions(t, "SharingEnded", binding.WaitCondition(t, v1alpha1.ConditionSharingEnded, metav1.ConditionFalse, "").Message, guest.Pod.Name)
	harness.Eventually(t, "its open connections to end", func() error {
		if guest.Exists(t, "from-dev") > 0 {
			return errors.New("it still finds its key")
		}
		return nil
	})
	owner.RequireKeys(t, teamKeys)

	t.Log("with a Binding of its own it reaches the store again, where the tenant that it knows is gone")
	own := binding.Pool.NewBinding(t, "own", "4Mi", func(b *v1alpha1.KVCachePoolBinding) { b.Namespace = dev.Namespace })
	binding.WaitCondition(t, v1alpha1.ConditionReady, metav1.ConditionFalse, "RestartNeeded")
	backend.Wait(t, "the old tenant to be gone", func(b *v1alpha1.KVCacheBackend) error {
		if ledger := b.Status.Ledger; ledger == nil || ledger.Releases[0].GoneAt == nil || ledger.Releases[0].RemovedKeys != int64(teamKeys.Count)+1 {
			return fmt.Errorf("the ledger is %+v", ledger)
		}
		return nil
	})
	binding.NewInjectedClient(t).Fill(t, teamKeys)
	requireNoAccess(t, own.NewClient(t, harness.ClientEnv("MOONCAKE_TENANT_ID", known)))
}

func hostNetworkEnginesAreLetIn(t *testing.T) {
	t.Parallel()
	// A node always reaches its own Pods, so the engine runs on another.
	backend := env.NewBackend(t, "host", harness.LeaderOn(env.StableNode))
	binding, _ := backend.NewInjectedClient(t, "16Mi")
	env.Kubectl(t, "label", "namespace", binding.Namespace, "--overwrite", "pod-security.kubernetes.io/enforce=privileged")
	onHost := func(pod *corev1.Pod) {
		pod.Spec.HostNetwork, pod.Spec.NodeSelector = true, harness.OnNode(env.SpareNodes[0])
	}
	requireReach(t, idlePod(t, binding.Namespace, onHost), backend.WaitServing(t), base.RPCPort, false)
	engine := binding.NewInjectedClient(t, onHost)
	engine.Fill(t, teamKeys)
	engine.RequireKeys(t, teamKeys)
}
