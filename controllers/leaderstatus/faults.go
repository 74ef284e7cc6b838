package leaderstatus

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	netutils "k8s.io/utils/net"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/diagnose"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/leadership"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/objects"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/rollout"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// Reasons of conditions that a fault has made False, beside those of diagnose and children.
const (
	reasonMultiTenancyUnsupported = "MultiTenancyUnsupported"
	reasonLeaseUnsupported        = "LeaseUnsupported"
	reasonDiskTierUnsupported     = "DiskTierUnsupported"
	reasonInvalidFlag             = "InvalidFlag"
	reasonLeaseAccessDenied       = "LeaseAccessDenied"
	reasonNotServing              = "NotServing"
	reasonUnreachable             = "Unreachable"
	reasonIPFamilyMismatch        = "IPFamilyMismatch"
	reasonTwoMayServe             = "TwoMayServe"
	reasonPaused                  = "Paused"
)

const unknownFlag = "unknown command line flag '"

// startFailures are the ways in which a master refuses its template, most specific first. It reports them
// only in its output, whose end the kubelet keeps as the termination message.
var startFailures = []struct {
	reason string
	signs  []string
	remedy string
}{
	{
		reasonMultiTenancyUnsupported, []string{unknownFlag + "enable_multi_tenants'"},
		"the image has no tenant ledger: set `leader.multiTenancy: false` or use 0.3.12 or later",
	},
	{
		reasonLeaseUnsupported, leadership.NoLeaseSupport,
		"the image has no Lease support: set `leader.handover` to KeepCache or `leader.electionBackend` to Supervisor, under which the supervisor holds the Lease",
	},
	{
		reasonDiskTierUnsupported, []string{unknownFlag + "offload_on_evict'"},
		"the image is too old for a disk tier: remove `localDisks` or use 0.3.12 or later",
	},
	{
		reasonInvalidFlag, []string{unknownFlag, "illegal value", "failed validation of new value", "is missing its argument"},
		"the master refuses a flag: correct `leader.extraArgs`",
	},
}

// startFailure holds even while the master runs again, since the same template will fail the same way.
func startFailure(pod *corev1.Pod) diagnose.Problem {
	exit := leadership.LastExit(pod)
	if exit == nil || objects.PodReady(pod) {
		return diagnose.Problem{}
	}
	for _, failure := range startFailures {
		for line := range strings.Lines(exit.Message) {
			at := slices.IndexFunc(failure.signs, func(sign string) bool { return strings.Contains(line, sign) })
			if at < 0 {
				continue
			}
			// What precedes a log line's text is a time, which would change the status at each restart.
			if _, text, logged := strings.Cut(line, "] "); logged {
				line = text
			}
			return diagnose.Problem{Reason: failure.reason, Message: fmt.Sprintf("%s (Pod %s exits with: %s)", failure.remedy, pod.Name, strings.TrimSpace(line))}
		}
	}
	return diagnose.Problem{}
}

// ipFamilyMismatch reports a Pod whose address is of a family on which the store was not told to work.
func ipFamilyMismatch(backend *v1alpha1.KVCacheBackend, pod *corev1.Pod) diagnose.Problem {
	family := v1alpha1.IPv4
	if netutils.IsIPv6String(pod.Status.PodIP) {
		family = v1alpha1.IPv6
	}
	// Without ipFamily, users may have set the addresses themselves, through extraArgs and extraEnv.
	byHand := backend.Spec.IPFamily == "" && backend.Leader() != nil &&
		slices.ContainsFunc(backend.Leader().ExtraArgs, func(arg string) bool { return strings.Contains(arg, "metrics_host") })
	if pod.Status.PodIP == "" || byHand || family == cmp.Or(backend.Spec.IPFamily, v1alpha1.IPv4) {
		return diagnose.Problem{}
	}
	return diagnose.Problem{Reason: reasonIPFamilyMismatch, Message: fmt.Sprintf("Pod %s has an %s address: set `spec.ipFamily: %[2]s`", pod.Name, family)}
}

// podProblem returns the first fault among the Pods of the wanted template. Older ones are about to go.
func (a assessment) podProblem() diagnose.Problem {
	set := a.CurrentSet()
	if set == nil || a.plan.State.Deployment.Outdated {
		return diagnose.Problem{}
	}
	for _, pod := range a.Pods {
		if !a.Current(pod) {
			continue
		}
		if failure := cmp.Or(startFailure(pod), ipFamilyMismatch(a.Backend, pod)); failure.Reason != "" {
			return failure
		}
		// A standby is never Ready, so an exit that it has long recovered from would count for ever.
		if problem, found := diagnose.Pod(pod, a.warnings(pod)); found && !leadership.Running(pod) {
			if problem.Reason == diagnose.ReasonOOMKilled {
				problem.Message = "Pod " + pod.Name + " was OOMKilled: " + oomRemedy
			}
			return problem
		}
	}
	problem, _ := diagnose.ReplicaSet(set)
	return problem
}

func (a assessment) paused() diagnose.Problem {
	if a.Deployment == nil || !a.Deployment.Spec.Paused || a.plan.Step == rollout.Settled {
		return diagnose.Problem{}
	}
	return diagnose.Problem{Reason: reasonPaused, Message: fmt.Sprintf(
		"the leader's Deployment was paused by hand: run `kubectl -n %s rollout resume deployment/%s`", a.Deployment.Namespace, a.Name())}
}

// mayServeToo returns an unelected Pod that has been deleted and is not known to have stopped, while its successor runs.
// A ReplicaSet replaces a deleted Pod at once, whatever its Deployment's strategy.
func (a assessment) mayServeToo() *corev1.Pod {
	unfenced := func(pod *corev1.Pod) bool { return !leadership.Elected(pod) && leadership.Running(pod) }
	if a.Count(unfenced) < 2 {
		return nil
	}
	return a.Find(func(pod *corev1.Pod) bool { return unfenced(pod) && leadership.Terminating(pod) })
}

// twoMayServe is a fault once that Pod is silent or past its grace period.
func (a assessment) twoMayServe() diagnose.Problem {
	old := a.mayServeToo()
	if old == nil {
		return diagnose.Problem{}
	}
	reason := v1alpha1.ReasonRollingOut
	if a.Silent(old) || !a.now.Before(old.DeletionTimestamp.Time) {
		reason = reasonTwoMayServe
	}
	return diagnose.Problem{Reason: reason, Message: fmt.Sprintf(
		"two masters may be serving, each with its own index: node %s has not confirmed that Pod %s stopped, and electionBackend None does not fence it. "+
			"If the node is lost, switch it off and then delete it", old.Spec.NodeName, old.Name)}
}
