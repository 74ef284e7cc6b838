//go:build e2e

package e2e

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/tests/e2e/harness"
)

func TestMainJobRunsTheQuickstartAsWrittenAndKeepsItsCache(t *testing.T) {
	env.EnforcePolicies(t)
	binding := env.Quickstart(t)
	backend, client := binding.Pool.Backend, binding.NewInjectedClient(t)
	client.Fill(t, handedKeys)
	harness.RequireRestricted(t, backend.Pods(t)...)
	if screen := harness.MustRun(t, "kubectl-kvcache", "status", backend.Name); strings.Contains(screen, "Less safe") {
		t.Errorf("the defaults get:\n%s", screen)
	}

	backend.HandOver(t, backend.DeleteLeader(t))
	client.RequireKeys(t, handedKeys)

	t.Log("scaling out restarts nothing, and a new image for the leader restarts only that")
	leader, members := backend.WaitServing(t), backend.MemberPods(t)
	env.Kubectl(t, "scale", "kvcb/"+backend.Name, "--replicas=2")
	backend.WaitStandbys(t, 1)
	env.RequireUndisturbed(t, leader)
	backend.HandOver(t, func(corev1.Pod) {
		backend.Edit(t, func(b *v1alpha1.KVCacheBackend) { b.Leader().Image = env.Images.Lease })
	})
	client.RequireKeys(t, handedKeys)
	env.RequireUndisturbed(t, members...)
}

func TestMainJobStoresAValueUnderABindingsDomain(t *testing.T) {
	t.Parallel()
	for name, leader := range map[string]harness.BackendOption{
		"under Mooncake's own election": harness.Election(v1alpha1.ElectionKubernetes, 1),
		"with no election":              harness.Election(v1alpha1.ElectionNone, 1),
		"under an assigned user id": func(b *v1alpha1.KVCacheBackend) {
			harness.KeepCache(1)(b)
			b.Leader().SecurityContext = &corev1.SecurityContext{RunAsUser: new(int64(1000700001))}
			b.Groups()[0].SecurityContext = b.Leader().SecurityContext
		},
		"with a vendor's transport": func(b *v1alpha1.KVCacheBackend) {
			b.Spec.Transport = &v1alpha1.Transport{Protocol: v1alpha1.ProtocolROCM}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			backend := env.NewBackend(t, "main", leader)
			binding, client := mainJob(t, backend)
			mainJobShowsInStatus(t, binding)
			harness.RequireRestricted(t, backend.Pods(t)...)
			mainJobLeavesNothingBehind(t, binding, client)
		})
	}
}

var mainJobValue = bytes.Repeat([]byte("0123456789abcdef"), 1<<16)

// mainJob binds a domain on the backend, then writes 1Mi under it and reads that back.
func mainJob(t *testing.T, backend *harness.Backend) (*harness.Binding, *harness.Client) {
	t.Helper()
	binding, client := backend.NewTenant(t, "chat")
	binding.Pool.WaitReady(t)
	if diff := cmp.Diff(map[string]int64{"chat": 32 << 20}, backend.Quotas(t)); diff != "" {
		t.Fatalf("the master's ledger (-want +got):\n%s", diff)
	}
	client.Put(t, "block", mainJobValue)
	client.RequireValue(t, "block", mainJobValue)
	return binding, client
}

func mainJobShowsInStatus(t *testing.T, binding *harness.Binding) {
	t.Helper()
	backend := binding.Pool.Backend
	leader, status := backend.WaitServing(t), backend.Get(t).Status
	if status.Phase != v1alpha1.PhaseReady || status.Leader == nil || status.Leader.Pod != leader.Name || status.Leader.Node != leader.Spec.NodeName {
		t.Errorf("the phase is %s and the leader %+v, want Ready and %s on %s", status.Phase, status.Leader, leader.Name, leader.Spec.NodeName)
	}
	if status.Capacity == nil || status.Capacity.Total.Value() != 64<<20 {
		t.Errorf("the capacity is %+v, want the one member's 64Mi", status.Capacity)
	}
	binding.Wait(t, "the value to count as usage", func(b *v1alpha1.KVCachePoolBinding) error {
		if b.Status.Usage == nil || b.Status.Usage.Value() != int64(len(mainJobValue)) {
			return fmt.Errorf("the usage is %v", b.Status.Usage)
		}
		return nil
	})
}

func mainJobLeavesNothingBehind(t *testing.T, binding *harness.Binding, client *harness.Client) {
	t.Helper()
	backend := binding.Pool.Backend
	if mainJobChildren(t, backend) == "" {
		t.Fatal("the running backend has no labelled children")
	}
	env.DeletePod(t, client.Pod)
	binding.Delete(t)
	binding.WaitGone(t)
	binding.Pool.Delete(t)
	backend.Delete(t)
	backend.WaitGone(t)
	if left := mainJobChildren(t, backend); left != "" {
		t.Errorf("the backend is gone and has left:\n%s", left)
	}
}

func mainJobChildren(t *testing.T, backend *harness.Backend) string {
	t.Helper()
	const kinds = "pods,deployments,daemonsets,services,configmaps,serviceaccounts,roles,rolebindings,leases,networkpolicies"
	return strings.TrimSpace(env.Kubectl(t, "get", kinds, "-A", "-o", "name", "-l", v1alpha1.LabelBackend+"="+backend.Name))
}
