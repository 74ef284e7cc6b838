package failover

import (
	"slices"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/leadership"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/objects"
	"github.com/kvcache-operator/kvcache-operator/controllers/store/mooncake"
	"github.com/kvcache-operator/kvcache-operator/informers"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
)

// Cause says how a holder is known to be dead.
type Cause string

const (
	// Alive means that it is not.
	Alive Cause = ""
	// Ended means that its container has ended since it last renewed.
	Ended Cause = "ended"
	// Expired means that it has not renewed for a whole lease duration.
	Expired Cause = "expired"
)

// maxEnds is enough for every replica of two templates.
const maxEnds = 12

// Witness remembers what watch events showed and the caches no longer do: when each Lease was last
// renewed, by this process's clock, and when masters ended. Everything is keyed by the Lease's name.
type Witness struct {
	clock   clock.WithDelayedExecution
	expired func(lease string)

	mu       sync.Mutex
	renewals map[string]renewal
	ends     map[string][]end
}

type renewal struct {
	holder    string
	renewTime time.Time
	seen      time.Time
	expiry    clock.Timer
}

type end struct {
	pod       types.UID
	addresses []string
	// by is a time that no renewal of the ended master exceeds, and that any of a successor does.
	by time.Time
}

// NewWitness returns a Witness that calls expired when a held Lease has gone a whole duration unrenewed.
func NewWitness(clock clock.WithDelayedExecution, expired func(lease string)) *Witness {
	return &Witness{clock: clock, expired: expired, renewals: map[string]renewal{}, ends: map[string][]end{}}
}

// SawLease notes a Lease's state.
func (w *Witness) SawLease(lease *coordinationv1.Lease) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.renewals[lease.Name].describes(lease) {
		return
	}
	w.dropRenewal(lease.Name)
	if name := lease.Name; objects.LeaseHolder(lease) != "" && duration(lease) > 0 {
		w.renewals[name] = renewal{
			holder: objects.LeaseHolder(lease), renewTime: renewTime(lease), seen: w.clock.Now(),
			expiry: w.clock.AfterFunc(duration(lease), func() {
				defer informers.SurvivePanic()
				w.expired(name)
			}),
		}
	}
}

// SawPod notes the end of a leader Pod's master, if its status shows one. The status before may be
// nil; it supplies the address, which a finished Pod can have lost.
func (w *Witness) SawPod(lease string, before, pod *corev1.Pod) {
	exit := leadership.LastExit(pod)
	if exit == nil || exit.FinishedAt.IsZero() {
		return
	}
	ended := end{pod: pod.UID, addresses: objects.PodHosts(pod), by: exit.FinishedAt.Time}
	if len(ended.addresses) == 0 && before != nil {
		ended.addresses = objects.PodHosts(before)
	}
	if len(ended.addresses) == 0 {
		return
	}
	if ownsLastSecond(pod, exit) {
		ended.by = ended.by.Add(time.Second - time.Microsecond)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	ends := append(slices.DeleteFunc(w.ends[lease], func(e end) bool { return e.pod == pod.UID }), ended)
	w.ends[lease] = ends[max(0, len(ends)-maxEnds):]
}

// ownsLastSecond reports whether a renewal within the second of the exit, which is all that the kubelet
// records of it, must be the ended master's own. A restarted supervisor can renew at once under the same
// identity; a restarted Mooncake first waits for the Lease to expire.
func ownsLastSecond(pod *corev1.Pod, exit *corev1.ContainerStateTerminated) bool {
	state := leadership.MasterOf(pod).State
	backingOff := state.Waiting != nil && state.Waiting.Reason == "CrashLoopBackOff"
	restartedLater := state.Running != nil && state.Running.StartedAt.After(exit.FinishedAt.Time)
	return leaderrender.ElectionOf(pod.Labels).Mode().Native || base.PodFinished(pod) || backingOff || restartedLater
}

// Judge says whether a Lease's holder is dead. The absence of its Pod proves nothing, since a Pod can
// be force-deleted while its master runs.
func (w *Witness) Judge(lease *coordinationv1.Lease, pods []*corev1.Pod) Cause {
	holder := objects.LeaseHolder(lease)
	if holder == "" {
		return Alive
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, ended := range w.ends[lease.Name] {
		reusesAddress := func(pod *corev1.Pod) bool {
			return pod.UID != ended.pod && !base.PodFinished(pod) && leadership.NamedBy(holder, pod)
		}
		wasHolder := slices.Contains(ended.addresses, mooncake.Host(holder)) && !slices.ContainsFunc(pods, reusesAddress)
		if wasHolder && !renewTime(lease).After(ended.by) {
			return Ended
		}
	}
	if last := w.renewals[lease.Name]; last.describes(lease) && w.clock.Since(last.seen) >= duration(lease) {
		return Expired
	}
	return Alive
}

// Forget drops all that is known about a Lease and its Pods.
func (w *Witness) Forget(lease string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.dropRenewal(lease)
	delete(w.ends, lease)
}

func (w *Witness) dropRenewal(lease string) {
	if last, known := w.renewals[lease]; known {
		last.expiry.Stop()
		delete(w.renewals, lease)
	}
}

func (r renewal) describes(lease *coordinationv1.Lease) bool {
	return r.holder != "" && r.holder == objects.LeaseHolder(lease) && r.renewTime.Equal(renewTime(lease))
}

func renewTime(lease *coordinationv1.Lease) time.Time {
	if lease.Spec.RenewTime == nil {
		return time.Time{}
	}
	return lease.Spec.RenewTime.Time
}

func duration(lease *coordinationv1.Lease) time.Duration {
	if lease.Spec.LeaseDurationSeconds == nil {
		return 0
	}
	return time.Duration(*lease.Spec.LeaseDurationSeconds) * time.Second
}
