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
	{"stop-leader", (*round).stopLeader},
	{"stop-member", (*round).stopMember},
	{"strip-finalizer", (*round).stripFinalizer},
	{"restore", (*round).restore},
	{"cut-node", (*round).cutNode},
	{"stall-api", (*round).stallAPI},
	{"delete-lease", (*round).deleteLease},
	{"delete-child", (*round).deleteChild},
	{"delete-rbac", (*round).deleteRBAC},
	{"delete-account", (*round).deleteAccount},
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

func (r *round) kill(pod corev1.Pod) string { return r.signal(pod, "KILL") }

// signal returns once the container has been restarted.
func (r *round) signal(pod corev1.Pod, name string) string {
	r.excuse(pod)
	err := r.env.SignalContainer(pod, name)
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
	heal := r.env.CutNode(r.t, node)
	time.Sleep(period)
	heal()
	if r.serving.Spec.NodeName == node || r.faults > 0 {
		r.excuseWhoeverServes()
	}
	return fmt.Sprintf("%s for %s", node, period)
}

func (r *round) stallAPI() string {
	period := time.Duration(1+r.dice.IntN(12)) * time.Second
	r.env.StallAPIServer(r.t, period)
	if period > time.Second {
		r.excuseWhoeverServes()
	}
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

func (r *round) deleteRBAC() string {
	r.excuseWhoeverServes()
	return r.deleteAll(pick(r.dice, []string{"roles", "rolebindings"}))
}

// A token dies with its account, so the store recovers only if every leader Pod is replaced.
func (r *round) deleteAccount() string {
	r.deleteAll("serviceaccounts")
	r.awaitReplacement(r.leaders)
	return "of the leaders and members"
}

func (r *round) awaitReplacement(pods []corev1.Pod) {
	r.excuse(pods...)
	harness.Eventually(r.t, "the Pods to be replaced", func() error {
		now := harness.Lives(r.backend.Pods(r.t)...)
		for _, pod := range pods {
			if _, remains := now[pod.Name]; remains {
				return fmt.Errorf("%s remains", pod.Name)
			}
		}
		return nil
	})
}

func (r *round) deleteWorkload() string {
	kind, pods := "deployments", r.leaders
	if r.dice.IntN(2) == 0 {
		kind, pods = "daemonsets", r.members
	}
	r.deleteAll(kind)
	r.awaitReplacement(pods)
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
	r.ceilings[binding.Domain] = ceiling
	binding.Edit(r.t, func(b *v1alpha1.KVCachePoolBinding) { b.Spec.Quota.Ceiling = v1alpha1.Size(ceiling) })
	return binding.Domain + " to " + v1alpha1.SizeText(ceiling)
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
