package membership

import (
	"net/netip"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/diagnose"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/objects"
	"github.com/kvcache-operator/kvcache-operator/controllers/store"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
	"github.com/kvcache-operator/kvcache-operator/render/running"
)

// mountTimeout is how long a ready member may be missing from a serving leader's listing.
// Remounting takes a second or two.
const mountTimeout = 30 * time.Second

// observation is all that the decisions of one pass rest on.
type observation struct {
	config base.Config
	// backend has its defaults.
	backend   *v1alpha1.KVCacheBackend
	store     running.Store
	planned   []*planned
	ensureErr error
	hold      base.Hold
	// accountSince is when the members' present ServiceAccount was made.
	accountSince time.Time

	sets     []*appsv1.DaemonSet
	pods     []*corev1.Pod
	warnings func(metav1.Object) []*corev1.Event
	snapshot store.Snapshot
	now      time.Time
}

// assessment is a backend's members, joined to the segments that its leader lists.
type assessment struct {
	observation
	groups []*group
	// owners has the member behind each segment name that one explains.
	owners map[string]*member
	// recheck is the earliest time at which a decision would change with no event.
	recheck time.Time
}

type group struct {
	*planned
	// live is nil while the backend has no DaemonSet for the group.
	live    *appsv1.DaemonSet
	members []*member
	// drained are kept out of the store by a drain, and so count for nothing until it is over.
	drained []*member
}

// stamp is that of the template which the members are to have.
func (g *group) stamp() string {
	if g.record == nil {
		return ""
	}
	return g.record.Stamp
}

type member struct {
	pod   *corev1.Pod
	group *group
	// container is the member's own, so that a sidecar has no say in what follows.
	container corev1.ContainerStatus
	listed    bool
	// lostToken is set if the account behind the Pod's token has been deleted and made again.
	lostToken bool
	// requested is set if kubectl rollout restart has asked for the Pod's restart.
	requested bool
}

func assess(o observation) *assessment {
	a := &assessment{observation: o}
	bySet := map[types.UID]*group{}
	for _, p := range o.planned {
		if p.held && p.record == nil {
			continue
		}
		g := &group{planned: p}
		for _, set := range o.sets {
			if set.Labels[v1alpha1.LabelGroup] == p.spec.Name && metav1.IsControlledBy(set, o.backend) {
				g.live, bySet[set.UID] = set, g
			}
		}
		a.groups = append(a.groups, g)
	}
	for _, pod := range o.pods {
		if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && bySet[owner.UID] != nil {
			g := bySet[owner.UID]
			list := &g.members
			if memberrender.Drained(o.backend, pod) {
				list = &g.drained
			}
			*list = append(*list, &member{
				pod: pod, group: g, container: memberContainer(pod),
				lostToken: hasToken(pod) && diagnose.TokenVoided(pod, o.accountSince, o.now),
				requested: restartRequested(o.backend, g.live, pod),
			})
		}
	}
	a.join()
	return a
}

// reached reports whether a deadline has passed, and otherwise asks for a pass when it does.
func (a *assessment) reached(deadline time.Time) bool {
	if !a.now.Before(deadline) {
		return true
	}
	if a.recheck.IsZero() || deadline.Before(a.recheck) {
		a.recheck = deadline
	}
	return false
}

// stranded reports whether a running member has had ample time to mount on this leader, and has not.
func (a *assessment) stranded(m *member) bool {
	if m.listed || !m.running() || m.leaving() || a.snapshot.Leader == nil || !a.snapshot.Segments.Fresh() {
		return false
	}
	timeout := mountTimeout
	if !m.ready() {
		// Registering a large segment, or a full disk's keys, takes minutes.
		timeout *= 20
	}
	since := later(a.snapshot.Leader.Since, m.container.State.Running.StartedAt.Time)
	for _, condition := range m.pod.Status.Conditions {
		if condition.Type == corev1.ContainersReady {
			since = later(since, condition.LastTransitionTime.Time)
		}
	}
	return a.reached(since.Add(timeout))
}

// observed reports whether the DaemonSet controller has seen the group's current template and nodes.
func (g *group) observed() bool {
	return g.live != nil && g.live.Status.ObservedGeneration >= g.live.Generation &&
		memberrender.StampOf(g.live.Spec.Template.Annotations) == g.stamp()
}

func (g *group) desired() int {
	if g.live == nil {
		return 0
	}
	return max(int(g.live.Status.DesiredNumberScheduled)-len(g.drained), 0)
}

func (g *group) count(matches func(*member) bool) int {
	n := 0
	for _, m := range g.members {
		if matches(m) {
			n++
		}
	}
	return n
}

func (m *member) leaving() bool { return m.pod.DeletionTimestamp != nil }

func (m *member) running() bool { return m.container.State.Running != nil }

// ready reports whether the member passes its probe. A running one on IPv6 counts too, since without
// spec.ipFamily the probe dials a port that listens only on IPv4.
func (m *member) ready() bool {
	if m.container.Ready {
		return true
	}
	address, err := netip.ParseAddr(m.pod.Status.PodIP)
	return err == nil && address.Is6() && m.running()
}

// mounted reports whether the member's segment serves. That needs readiness too, since the leader lists a dead predecessor's segment for a while.
func (m *member) mounted() bool { return m.listed && m.ready() && !m.leaving() }

// outdated reports whether the member is due for a restart. That takes in one with a dead token,
// which serves but could not find the next leader.
func (m *member) outdated() bool {
	return !m.leaving() && (m.lostToken || m.requested || memberrender.StampOf(m.pod.Annotations) != m.group.stamp())
}

func (m *member) updated() bool { return !m.leaving() && !m.outdated() }

func memberContainer(pod *corev1.Pod) corev1.ContainerStatus {
	return objects.ContainerStatus(pod.Status.ContainerStatuses, memberrender.Container)
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
