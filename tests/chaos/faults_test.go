//go:build chaos

package chaos

import (
	"fmt"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/tests/e2e/harness"
)

// A fault excuses the Pods that it may restart, and says what it did.
type fault struct {
	name   string
	inject func(*round) string
}

var faults = []fault{
	{"kill-operator", (*round).killOperator},
	{"kill-leader", func(r *round) string { return r.kill(r.serving) }},
	{"kill-member", func(r *round) string { return r.kill(pick(r.dice, r.members)) }},
	{"delete-leader", func(r *round) string { return r.delete(r.serving) }},
	{"delete-member", func(r *round) string { return r.delete(pick(r.dice, r.members)) }},
	{"cut-node", (*round).cutNode},
	{"stall-api", (*round).stallAPI},
	{"delete-lease", (*round).deleteLease},
	{"delete-child", (*round).deleteChild},
	{"delete-rights", (*round).deleteRights},
	{"delete-workload", (*round).deleteWorkload},
	{"scale", (*round).scale},
	{"edit-quota", (*round).editQuota},
	{"edit-leader", (*round).editLeader},
	{"edit-members", (*round).editMembers},
	{"switch-election", (*round).switchElection},
}

func (r *round) killOperator() string {
	r.env.KillOperator(r.t)
	return "with SIGKILL"
}

func (r *round) kill(pod corev1.Pod) string {
	r.excuse(pod)
	err := r.env.SignalContainer(pod, "KILL")
	if err != nil && r.faults == 0 {
		r.t.Fatal(err)
	} else if err != nil {
		return pod.Name + " had already ended"
	}
	// Until the kubelet reports the death, the store still looks whole.
	harness.Eventually(r.t, "the death of "+pod.Name+" to show", func() error {
		if harness.Lives(r.backend.Pods(r.t)...)[pod.Name] == harness.Lives(pod)[pod.Name] {
			return fmt.Errorf("it has not restarted")
		}
		return nil
	})
	return pod.Name
}

func (r *round) delete(pod corev1.Pod) string {
	r.excuse(pod)
	r.env.DeletePod(r.t, pod)
	return pod.Name
}

func (r *round) cutNode() string {
	node, period := pick(r.dice, r.env.SpareNodes), time.Duration(3+r.dice.IntN(18))*time.Second
	for _, pod := range r.leaders {
		if pod.Spec.NodeName == node && (pod.Name == r.serving.Name || r.faults > 0) {
			r.excuse(pod)
		}
	}
	heal := r.env.CutNode(r.t, node)
	time.Sleep(period)
	heal()
	return fmt.Sprintf("%s for %s", node, period)
}

func (r *round) stallAPI() string {
	period := time.Duration(1+r.dice.IntN(12)) * time.Second
	if period > time.Second {
		r.excuseWhoeverServes()
	}
	r.env.StallAPIServer(r.t, period)
	return "for " + period.String()
}

func (r *round) deleteAll(kind string) string {
	r.env.Kubectl(r.t, "delete", kind, "-n", harness.StoreNamespace, "-l", v1alpha1.LabelBackend+"="+r.backend.Name, "--wait=false")
	return kind
}

// Under Mooncake's own election a standby may recreate the Lease before its holder does.
func (r *round) deleteLease() string {
	if r.mode == v1alpha1.ElectionKubernetes || r.faults > 0 {
		r.excuseWhoeverServes()
	}
	r.env.Kubectl(r.t, "delete", "lease", "-n", harness.StoreNamespace, r.backend.Name+"-leader", "--ignore-not-found", "--wait=false")
	return "under " + string(r.mode)
}

func (r *round) deleteChild() string {
	return r.deleteAll(pick(r.dice, []string{"services", "configmaps", "networkpolicies"}))
}

// A token dies with its account, so every leader Pod needs replacing after that one.
func (r *round) deleteRights() string {
	kind := pick(r.dice, []string{"roles", "rolebindings", "serviceaccounts"})
	r.excuseWhoeverServes()
	if kind == "serviceaccounts" {
		r.excuse(r.leaders...)
	}
	return r.deleteAll(kind)
}

func (r *round) deleteWorkload() string {
	kind, pods := "deployments", r.leaders
	if r.dice.IntN(2) == 0 {
		kind, pods = "daemonsets", r.members
	}
	r.excuse(pods...)
	r.deleteAll(kind)
	for _, pod := range pods {
		r.env.Kubectl(r.t, "wait", "--for=delete", "-n", pod.Namespace, "pod/"+pod.Name, "--timeout=2m")
	}
	return kind
}

func (r *round) scale() string {
	was := r.replicas
	r.replicas = (was+r.dice.Int32N(2))%3 + 1
	for _, pod := range r.leaders {
		if r.replicas < was && pod.Name != r.serving.Name {
			r.excuse(pod)
		}
	}
	r.backend.Edit(r.t, harness.Election(r.mode, r.replicas))
	return fmt.Sprintf("from %d to %d", was, r.replicas)
}

func (r *round) editQuota() string {
	binding, ceiling := pick(r.dice, r.bindings), (8+r.dice.Int64N(25))<<20
	r.ceilings[binding.Tenant] = ceiling
	binding.Edit(r.t, func(b *v1alpha1.KVCachePoolBinding) { b.Spec.Quota.Ceiling = v1alpha1.Size(ceiling) })
	return binding.Tenant + " to " + v1alpha1.SizeText(ceiling)
}

func (r *round) newEnvironment() []corev1.EnvVar {
	r.edits++
	return []corev1.EnvVar{{Name: "CHAOS_EDIT", Value: strconv.Itoa(r.edits)}}
}

func (r *round) editLeader() string {
	environment := r.newEnvironment()
	r.excuse(r.leaders...)
	r.backend.Edit(r.t, func(b *v1alpha1.KVCacheBackend) { b.Leader().ExtraEnv = environment })
	return "its environment"
}

func (r *round) editMembers() string {
	environment, group := r.newEnvironment(), pick(r.dice, r.members).Labels[v1alpha1.LabelGroup]
	for _, pod := range r.members {
		if pod.Labels[v1alpha1.LabelGroup] == group {
			r.excuse(pod)
		}
	}
	r.backend.Edit(r.t, func(b *v1alpha1.KVCacheBackend) {
		for i := range b.Groups() {
			if b.Groups()[i].Name == group {
				b.Groups()[i].ExtraEnv = environment
			}
		}
	})
	return "the environment of group " + group
}

func (r *round) switchElection() string {
	if r.mode == modes[0] {
		r.mode = modes[1]
	} else {
		r.mode = modes[0]
	}
	r.excuse(r.leaders...)
	r.backend.Edit(r.t, harness.Election(r.mode, r.replicas))
	return "to " + string(r.mode)
}
