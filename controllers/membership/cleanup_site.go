package membership

import (
	"cmp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/diagnose"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/objects"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
)

const (
	// unreachableNodeTimeout comes on top of the time that Kubernetes takes to call a node not ready.
	unreachableNodeTimeout = 15 * time.Second
	// cleanerStartTimeout is how long a member may take to go, or a cleaner to start, beyond its due time.
	cleanerStartTimeout = 2 * time.Minute
)

// site is one group's directory on one node.
type site struct {
	group *v1alpha1.MemberGroup
	node  *corev1.Node
	// hasSet is true while the group's DaemonSet could still start a member.
	hasSet          bool
	member, cleaner *corev1.Pod
	warnings        []*corev1.Event
}

type step int

const (
	stepWait step = iota
	stepStart
	stepDone
	stepGiveUp
)

type outcome struct {
	step step
	why  string
}

// sitesOf picks, from the nodes that a group selects, those on which it has or may have run.
func sitesOf(backend *v1alpha1.KVCacheBackend, group *v1alpha1.MemberGroup, selected []corev1.Node, pods []*corev1.Pod) []site {
	members, cleaners, listed := map[string]*corev1.Pod{}, map[string]*corev1.Pod{}, map[string]bool{}
	for _, pod := range pods {
		if metav1.IsControlledBy(pod, backend) {
			cleaners[pod.Name] = pod
		} else if pod.Labels[v1alpha1.LabelComponent] == string(base.ComponentMember) {
			members[pod.Spec.NodeName] = pod
		}
	}
	for _, entry := range backend.Status.Members {
		listed[entry.NodeName] = listed[entry.NodeName] || entry.Group == group.Name
	}
	var sites []site
	for i := range selected {
		node := &selected[i]
		if listed[node.Name] || memberrender.SelectsNode(group, node) && tolerates(group, node) {
			cleaner := cleaners[memberrender.CleanerName(backend.Name, group.Name, node.Name)]
			sites = append(sites, site{group: group, node: node, member: members[node.Name], cleaner: cleaner})
		}
	}
	return sites
}

// tolerates passes over the taints by which Kubernetes marks a node's state, as those come and go.
func tolerates(group *v1alpha1.MemberGroup, node *corev1.Node) bool {
	keepsPodsOff := func(taint *corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectPreferNoSchedule && !strings.HasPrefix(taint.Key, "node.kubernetes.io/")
	}
	_, untolerated := schedulinghelpers.FindMatchingUntoleratedTaint(klog.Background(), node.Spec.Taints, group.Tolerations, keepsPodsOff, true)
	return !untolerated
}

// nextStep decides the site's next step. Every wait has a deadline, so that a deletion always ends.
func (s site) nextStep(began, now time.Time) outcome {
	waitUntil := func(deadline time.Time, why string) outcome {
		if now.Before(deadline) {
			return outcome{step: stepWait}
		}
		return outcome{step: stepGiveUp, why: why}
	}
	if s.cleaner != nil && s.cleaner.Status.Phase == corev1.PodSucceeded {
		return outcome{step: stepDone}
	}
	if since, down := downSince(s.node); down {
		return waitUntil(since.Add(unreachableNodeTimeout), "the node is unreachable")
	}
	switch {
	case s.member != nil && s.member.DeletionTimestamp != nil:
		return waitUntil(memberrender.StopsBy(s.member).Add(cleanerStartTimeout), "its member did not stop")
	case s.member != nil || s.hasSet:
		return waitUntil(began.Add(cleanerStartTimeout), "its member is still running")
	case s.cleaner == nil:
		return outcome{step: stepStart}
	case s.cleaner.Status.Phase == corev1.PodFailed:
		return outcome{step: stepGiveUp, why: cleanerFailure(s.cleaner)}
	case s.cleaner.Status.Phase == corev1.PodRunning:
		// Its activeDeadlineSeconds ends this wait.
		return outcome{step: stepWait}
	}
	problem, _ := diagnose.Pod(s.cleaner, s.warnings)
	if problem.Reason == diagnose.ReasonMountFailed {
		return outcome{step: stepGiveUp, why: problem.Message}
	}
	return waitUntil(s.cleaner.CreationTimestamp.Add(cleanerStartTimeout), cmp.Or(problem.Message, "the cleaner did not start"))
}

func downSince(node *corev1.Node) (time.Time, bool) {
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			return condition.LastTransitionTime.Time, condition.Status != corev1.ConditionTrue
		}
	}
	return node.CreationTimestamp.Time, true
}

func cleanerFailure(pod *corev1.Pod) string {
	if exit := objects.ContainerStatus(pod.Status.ContainerStatuses, string(base.ComponentCleaner)).State.Terminated; exit != nil && exit.Message != "" {
		output := strings.TrimSpace(exit.Message)
		return output[strings.LastIndexByte(output, '\n')+1:]
	}
	return cmp.Or(pod.Status.Message, "the cleaner failed")
}

// teardownBegan is later than the deletion if a pool held the backend.
func teardownBegan(backend *v1alpha1.KVCacheBackend) time.Time {
	return cmp.Or(backend.Status.ReleasedAt, backend.DeletionTimestamp).Time
}
