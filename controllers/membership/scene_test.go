package membership

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kvcache-operator/kvcache-operator/controllers/store"
	"github.com/kvcache-operator/kvcache-operator/controllers/store/mooncake"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
	"github.com/kvcache-operator/kvcache-operator/render/running"
)

var (
	epoch   = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	longAgo = epoch.Add(-time.Hour)
)

// scene is the inputs of a pass, for a test to disturb. It is never shown to a handler, so nothing
// dials its addresses.
type scene struct {
	observation
	history history
	events  map[types.UID][]*corev1.Event
	made    int
}

// settledScene has size mounted members in each group, named group-0 and so on, under a settled leader.
func settledScene(size int, groups ...v1alpha1.MemberGroup) *scene {
	if len(groups) == 0 {
		groups = []v1alpha1.MemberGroup{{Name: "m", CapacityPerMember: resource.MustParse("1Gi")}}
	}
	backend := &v1alpha1.KVCacheBackend{ObjectMeta: metav1.ObjectMeta{Name: "store", UID: "store", Generation: 1}}
	backend.Spec.Connection.Managed = &v1alpha1.Managed{Members: groups}
	backend.Status.Leader = &v1alpha1.LeaderStatus{Since: &metav1.Time{Time: longAgo}}

	s := &scene{events: map[types.UID][]*corev1.Event{}}
	s.backend, s.now = backend.Defaulted(), epoch
	s.warnings = func(object metav1.Object) []*corev1.Event { return slices.Clone(s.events[object.GetUID()]) }
	s.snapshot = store.Snapshot{Leader: &store.Leader{Pod: "leader", UID: "leader", Since: longAgo}}
	s.pods = []*corev1.Pod{{ObjectMeta: metav1.ObjectMeta{Name: "leader", UID: "leader"}}}
	s.advance(0)
	s.apply(size)
	for _, set := range s.sets {
		for i := range size {
			s.mount(s.addPod(set, fmt.Sprintf("%s-%d", set.Labels[v1alpha1.LabelGroup], i)).Name)
		}
	}
	return s
}

// apply renders the spec and has the DaemonSet controller observe it.
func (s *scene) apply(desired int) {
	s.config, s.sets = base.DefaultConfig(), nil
	s.store = running.Settled(s.config, s.backend)
	s.leaderRuns(s.backend)
	s.planned = planner{config: s.config, backend: s.backend, store: s.store}.plan().groups
	for _, p := range s.planned {
		set := p.set.DeepCopy()
		set.UID, set.Status.DesiredNumberScheduled = types.UID(set.Name), int32(desired)
		s.sets = append(s.sets, set)
	}
}

func (s *scene) changeImage() {
	s.backend.Spec.Image += "x"
	s.apply(int(s.sets[0].Status.DesiredNumberScheduled))
}

// advance moves the clock, and polls the store.
func (s *scene) advance(by time.Duration) {
	s.now = s.now.Add(by)
	s.snapshot.Taken, s.snapshot.Segments.At, s.snapshot.Capacity.At, s.snapshot.Writes.At = s.now, s.now, s.now, s.now
}

// addPod adds a ready member that has not mounted.
func (s *scene) addPod(set *appsv1.DaemonSet, name string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: *set.Spec.Template.ObjectMeta.DeepCopy(), Spec: corev1.PodSpec{NodeName: "node-" + name}}
	pod.Name, pod.UID = name, types.UID(name)
	pod.OwnerReferences = []metav1.OwnerReference{{UID: set.UID, Controller: new(true)}}
	s.made++
	pod.Status.PodIP = fmt.Sprintf("127.1.%d.%d", s.made/250, s.made%250)
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{
		Name: memberrender.Container, Ready: true,
		State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Time{Time: longAgo}}},
	}}
	s.pods = append(s.pods, pod)
	return pod
}

func (s *scene) pod(name string) *corev1.Pod {
	return s.pods[slices.IndexFunc(s.pods, func(pod *corev1.Pod) bool { return pod.Name == name })]
}

func (s *scene) mount(name string) {
	s.list(base.HostPort(s.pod(name).Status.PodIP, 12300), 1<<30)
}

func (s *scene) list(name string, size int64) {
	segments := &s.snapshot.Segments.Value
	*segments = append(*segments, mooncake.Segment{
		ID: fmt.Sprintf("17529489992808155974-%020d", len(*segments)), Name: name, Protocol: "tcp", Status: mooncake.SegmentOK, SizeBytes: size,
	})
	slices.SortFunc(*segments, func(a, b mooncake.Segment) int { return cmp.Compare(a.Name, b.Name) })
}

func (s *scene) unmount(name string) {
	s.snapshot.Segments.Value = slices.DeleteFunc(s.snapshot.Segments.Value, func(segment mooncake.Segment) bool {
		return segment.Host() == s.pod(name).Status.PodIP
	})
}

// stop takes a member down and returns its container's status to fill in.
func (s *scene) stop(name string) *corev1.ContainerStatus {
	s.unmount(name)
	status := &s.pod(name).Status
	status.Conditions = nil
	status.ContainerStatuses[0] = corev1.ContainerStatus{Name: memberrender.Container, State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{}}}
	return &status.ContainerStatuses[0]
}

func (s *scene) crash(name, output string) *corev1.ContainerStatus {
	container := s.stop(name)
	container.RestartCount = 2
	container.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{ExitCode: 1, Message: output, FinishedAt: metav1.Time{Time: s.now}}
	return container
}

func (s *scene) remove(name string) {
	s.unmount(name)
	s.pods = slices.DeleteFunc(s.pods, func(pod *corev1.Pod) bool { return pod.Name == name })
}

// publish makes a pass and stores its report, as the handler does.
func (s *scene) publish() v1alpha1.BackendStatus {
	report, status := assess(s.observation).report(&s.history), &s.backend.Status
	status.Capacity, status.Groups, status.Members = report.Capacity, report.Groups, report.Members
	for _, condition := range report.Conditions {
		meta.SetStatusCondition(&status.Conditions, condition)
	}
	return report
}

// expect publishes, and checks a condition given as "Status/Reason" and words of its message.
func (s *scene) expect(t *testing.T, kind, want string, words ...string) {
	t.Helper()
	got := meta.FindStatusCondition(s.publish().Conditions, kind)
	if got == nil || string(got.Status)+"/"+got.Reason != want {
		t.Fatalf("%s is %+v, want %s", kind, got, want)
	}
	for _, word := range words {
		if !strings.Contains(got.Message, word) {
			t.Errorf("%s says %q, which lacks %q", kind, got.Message, word)
		}
	}
}

func (s *scene) wave() []string {
	var names []string
	for _, m := range assess(s.observation).nextWave().restart {
		names = append(names, m.pod.Name)
	}
	return names
}

// leaderRuns gives the serving leader the template of a spec.
func (s *scene) leaderRuns(backend *v1alpha1.KVCacheBackend) {
	deployment := leaderrender.Deployment(s.config, backend, running.Settled(s.config, backend).Current)
	set := &appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{UID: "set", Annotations: deployment.Annotations}}
	set.Spec.Template = deployment.Spec.Template
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "leader", OwnerReferences: []metav1.OwnerReference{{UID: set.UID, Controller: new(true)}}}}
	s.store.Leader = running.LeaderOf(backend, running.Objects{ReplicaSets: []*appsv1.ReplicaSet{set}, Pods: []*corev1.Pod{pod}})
}
