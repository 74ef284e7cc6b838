package membership

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/children"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/diagnose"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/objects"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// Faults that only members have. The others are the diagnose package's.
const (
	reasonNoMatchingNodes = "NoMatchingNodes"
	reasonNotMounted      = "NotMounted"
	reasonAllDrained      = "AllDrained"
)

// gaveUpStarting is what a member prints after a minute of failed tries, whatever made them fail.
const gaveUpStarting = "Failed to start store service"

// storeError matches an error line of the store's native code.
var storeError = regexp.MustCompile(`(?m)^E\d{4,8} [^\]]+\] (.+)$`)

// faults lists what keeps members from mounting and will not pass by itself.
func (a *assessment) faults() []diagnose.Problem {
	var faults []diagnose.Problem
	if reason := children.Fault(a.ensureErr); reason != "" {
		faults = append(faults, diagnose.Problem{Reason: reason, Message: a.ensureErr.Error()})
	}
	for _, g := range a.groups {
		if g.blocked.Reason != "" {
			faults = append(faults, g.blocked)
		}
		if problem, found := a.groupFault(g); found {
			faults = append(faults, problem)
		}
		for _, m := range g.members {
			if problem, found := a.memberFault(m); found {
				faults = append(faults, problem)
			}
		}
	}
	if nodes := a.backend.Status.DrainedNodes; len(nodes) > 0 && !slices.ContainsFunc(a.groups, func(g *group) bool { return len(g.members) > 0 }) {
		faults = append(faults, diagnose.Problem{Reason: reasonAllDrained, Message: "the node of every member is drained; uncordon one, such as " + nodes[0] + ", or add one"})
	}
	return faults
}

func summarize(faults []diagnose.Problem) string {
	if len(faults) == 1 {
		return faults[0].Message
	}
	return fmt.Sprintf("%s (the first of %d faults)", faults[0].Message, len(faults))
}

func (a *assessment) groupFault(g *group) (diagnose.Problem, bool) {
	if g.live == nil {
		return diagnose.Problem{}, false
	}
	// An Event outlives its cause, so only a refusal since the last Pod was made still stands.
	var newest time.Time
	for _, m := range g.members {
		newest = later(newest, m.pod.CreationTimestamp.Time)
	}
	recent := slices.DeleteFunc(a.warnings(g.live), func(event *corev1.Event) bool { return event.LastTimestamp.Time.Before(newest) })
	if problem, found := diagnose.DaemonSet(g.live, recent); found {
		problem.Message = "the Pods of group " + g.spec.Name + " are refused: " + problem.Message
		return problem, true
	}
	if g.observed() && g.desired() == 0 && len(g.drained) == 0 {
		return diagnose.Problem{Reason: reasonNoMatchingNodes, Message: fmt.Sprintf(
			"group %s selects no node: none matches nodeSelector {%s} and the affinity without a taint that the group does not tolerate; label a node, or change nodeSelector, affinity or tolerations",
			g.spec.Name, labels.Set(g.spec.NodeSelector))}, true
	}
	return diagnose.Problem{}, false
}

func (a *assessment) memberFault(m *member) (diagnose.Problem, bool) {
	if m.leaving() || m.mounted() {
		return diagnose.Problem{}, false
	}
	problem, found := diagnose.Pod(m.pod, a.warnings(m.pod))
	if disk, ok := diskFault(m, problem); ok {
		return disk, true
	}
	if found && problem.Reason != diagnose.ReasonCrashing {
		return problem, true
	}
	if exit := m.lastExit(); exit != nil && strings.Contains(exit.Message, gaveUpStarting) {
		return a.startFault(m, exit)
	}
	if found {
		return problem, true
	}
	// An operator that has just started must not take a known fault for a fresh start.
	unmounted := a.snapshot.Segments.Fresh() && m.ready() && !m.listed
	known := unmounted && a.previous(v1alpha1.ConditionMembersMounted).Reason == reasonNotMounted
	if a.stranded(m) || known {
		return diagnose.Problem{Reason: reasonNotMounted, Message: fmt.Sprintf(
			"Pod %s%s runs, but the leader lists no segment of it; check its log, its node's network, and that it runs the leader's Mooncake version",
			m.pod.Name, onNode(m.pod))}, true
	}
	return diagnose.Problem{}, false
}

// startFault explains a member that gave up starting, unless no leader served at the time. It stands
// while the member tries again, as each try runs for a minute.
func (a *assessment) startFault(m *member, exit *corev1.ContainerStateTerminated) (diagnose.Problem, bool) {
	const lastTry = 15 * time.Second
	leader := a.backend.Status.Leader
	if a.snapshot.Leader == nil || leader == nil || leader.Since == nil || exit.FinishedAt.Time.Before(leader.Since.Add(lastTry)) {
		return diagnose.Problem{}, false
	}
	message := fmt.Sprintf("Pod %s exits with code %d: %s", m.pod.Name, exit.ExitCode, gaveUpStarting)
	if lines := storeError.FindAllStringSubmatch(exit.Message, -1); len(lines) > 0 {
		message += ": " + lines[len(lines)-1][1]
	} else if m.group.spec.Disk() != nil {
		// The kubelet keeps only the last 2 KiB, which a long traceback can fill.
		message += "; if its log shows " + unknownTenantError + ", " + unknownTenantRemedy(m)
	}
	return diagnose.Problem{Reason: diagnose.ReasonCrashing, Message: message}, true
}

// lastExit returns how the member's process last ended, unless it has since become ready.
func (m *member) lastExit() *corev1.ContainerStateTerminated {
	if m.container.Ready {
		return nil
	}
	return m.death()
}

// death returns how the member's process last ended, even if another has taken its place.
func (m *member) death() *corev1.ContainerStateTerminated {
	return objects.LastExit(m.container)
}
