package membership

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"pgregory.net/rapid"

	"github.com/kvcache-operator/kvcache-operator/controllers/store/mooncake"
)

func TestTheNextWave(t *testing.T) {
	pace := func(limit intstr.IntOrString) func(*scene) {
		return func(s *scene) { s.backend.Groups()[0].MaxUnavailable = &limit }
	}
	replace := func(s *scene) {
		s.remove("m-0")
		s.addPod(s.sets[0], "new")
	}
	terminate := func(s *scene, due time.Duration) {
		s.stop("m-0")
		s.pod("m-0").DeletionTimestamp = &metav1.Time{Time: s.now.Add(due)}
	}
	die := func(s *scene) *corev1.ContainerStatus {
		container := s.crash("m-0", "killed")
		s.mount("m-0")
		return container
	}
	for name, c := range map[string]struct {
		disturb func(*scene)
		want    []string
	}{
		"is at least one member":     {func(*scene) {}, []string{"m-0"}},
		"takes a count":              {pace(intstr.FromInt32(3)), []string{"m-0", "m-1", "m-2"}},
		"rounds a percentage down":   {pace(intstr.FromString("74%")), []string{"m-0", "m-1"}},
		"waits for a member to stop": {func(s *scene) { terminate(s, time.Minute) }, nil},
		"waits for a missing Pod":    {func(s *scene) { s.remove("m-0") }, nil},
		"waits for a segment":        {replace, nil},
		"follows a mounted replacement": {func(s *scene) {
			replace(s)
			s.mount("new")
		}, []string{"m-1"}},
		"is not fooled by a predecessor's segment": {func(s *scene) {
			replace(s)
			s.stop("new")
			s.mount("new")
		}, nil},
		"passes over a node that Kubernetes has given up on": {func(s *scene) {
			terminate(s, -time.Minute)
			s.sets[0].Status.DesiredNumberScheduled--
		}, []string{"m-1"}},
		"starts with all that are down": {func(s *scene) {
			s.stop("m-1")
			s.stop("m-3")
		}, []string{"m-1", "m-3"}},
		"takes one that is down during a failover": {func(s *scene) {
			s.stop("m-2")
			s.snapshot.Leader = nil
		}, []string{"m-2"}},
		"keeps a dead member while its segment is listed": {func(s *scene) { die(s) }, nil},
		"keeps a member that has only just died": {func(s *scene) {
			container := die(s)
			container.State, container.LastTerminationState = container.LastTerminationState, corev1.ContainerState{}
		}, nil},
		"passes over a member that has just come back from a crash": {func(s *scene) {
			container := die(s)
			container.State, container.Ready = corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}, true
		}, []string{"m-1"}},
		"keeps a dead member that a leader before 0.3.12 may still list": {func(s *scene) {
			die(s)
			s.snapshot.Segments.Value, s.snapshot.Segments.Err = nil, mooncake.ErrUnsupported
		}, nil},
		"takes a dead member whose segment has gone": {func(s *scene) { s.crash("m-0", "killed") }, []string{"m-0"}},
		"does not wait for ever for a dead segment to go": {func(s *scene) {
			die(s)
			s.advance(segmentExpiryTimeout)
		}, []string{"m-0"}},
		"takes all that cannot mount on the leader": {func(s *scene) { s.snapshot.Segments.Value = nil }, []string{"m-0", "m-1", "m-2", "m-3"}},
		"gives members time to remount": {func(s *scene) {
			s.snapshot.Segments.Value, s.snapshot.Leader.Since = nil, s.now.Add(-5*time.Second)
		}, nil},
		"waits out a failover":           {func(s *scene) { s.snapshot.Leader = nil }, nil},
		"waits out a terminating leader": {func(s *scene) { s.pod("leader").DeletionTimestamp = &metav1.Time{} }, nil},
		"waits out the leader's rollout": {func(s *scene) { s.backend.Leader().ExtraArgs = []string{"-v=1"} }, nil},
		"distrusts a failed listing":     {func(s *scene) { s.snapshot.Segments.Err = errors.New("timeout") }, nil},
		"distrusts an old listing":       {func(s *scene) { s.now = s.now.Add(8 * time.Second) }, nil},
		"waits for the DaemonSet controller": {func(s *scene) {
			s.stop("m-0")
			s.sets[0].Generation++
		}, nil},
		"goes by readiness before 0.3.12": {func(s *scene) {
			s.snapshot.Segments.Value, s.snapshot.Segments.Err = nil, mooncake.ErrUnsupported
		}, []string{"m-0"}},
		"does not take a failing sidecar for a member that is down": {func(s *scene) {
			s.pod("m-2").Status.Conditions, s.pod("m-3").Status.Conditions = nil, nil
		}, []string{"m-0"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := settledScene(4)
			s.changeImage()
			c.disturb(s)
			if got := s.wave(); !slices.Equal(got, c.want) {
				t.Errorf("restarts %v, want %v", got, c.want)
			}
		})
	}
}

func TestAnUpToDateMemberIsNeverRestarted(t *testing.T) {
	s := settledScene(3)
	s.crash("m-0", "boom")
	s.unmount("m-1")
	if got := s.wave(); len(got) > 0 {
		t.Errorf("restarts %v", got)
	}
}

func TestAReplacedAccountRestartsOnlyMembersWithItsOldToken(t *testing.T) {
	s := settledScene(3)
	s.backend.Groups()[0].MaxUnavailable, s.accountSince = new(intstr.FromInt32(3)), s.now
	s.pod("m-1").Spec.AutomountServiceAccountToken, s.pod("m-2").Spec.AutomountServiceAccountToken = new(true), new(true)
	s.pod("m-2").CreationTimestamp.Time = s.now
	if got := s.wave(); !slices.Equal(got, []string{"m-1"}) {
		t.Errorf("restarts %v", got)
	}
}

func TestARolloutKeepsWithinItsBudgetAndEnds(t *testing.T) {
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		if err := seed.Set("1"); err != nil {
			t.Fatal(err)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		size, limit := rapid.IntRange(1, 8).Draw(t, "size"), rapid.IntRange(1, 4).Draw(t, "limit")
		r := &rollout{scene: settledScene(size)}
		r.backend.Groups()[0].MaxUnavailable = new(intstr.FromInt(limit))
		steps := []func(){r.changeImage, r.pass, r.pass, r.create, r.start}
		for _, step := range rapid.SliceOfN(rapid.IntRange(0, len(steps)-1), 10, 60).Draw(t, "steps") {
			steps[step]()
			if mounted := len(r.snapshot.Segments.Value); mounted < size-limit {
				t.Fatalf("only %d of %d are mounted, with maxUnavailable %d", mounted, size, limit)
			}
		}
		for range 3 * size {
			r.pass()
			r.create()
			r.start()
		}
		if group := r.publish().Groups[0]; int(group.Updated) != size || int(group.Mounted) != size {
			t.Fatalf("the rollout ended at %+v", group)
		}
	})
}

// rollout models a DaemonSet controller and kubelets that each take one step at a time.
type rollout struct {
	*scene
	starting []string
}

func (r *rollout) pass() {
	for _, name := range r.wave() {
		r.remove(name)
		r.starting = slices.DeleteFunc(r.starting, func(other string) bool { return other == name })
	}
}

func (r *rollout) create() {
	if len(r.pods)-1 < int(r.sets[0].Status.DesiredNumberScheduled) {
		pod := r.addPod(r.sets[0], fmt.Sprint("new-", r.made))
		r.stop(pod.Name)
		r.starting = append(r.starting, pod.Name)
	}
}

func (r *rollout) start() {
	if len(r.starting) > 0 {
		pod, healthy := r.pod(r.starting[0]), settledScene(1).pod("m-0").Status
		pod.Status.Conditions, pod.Status.ContainerStatuses = healthy.Conditions, healthy.ContainerStatuses
		r.mount(pod.Name)
		r.starting = r.starting[1:]
	}
}
