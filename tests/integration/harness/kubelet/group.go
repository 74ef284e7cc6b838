package kubelet

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// group is the Pods of one backend, which are simulated together.
type group struct {
	sync.Mutex
	processes   map[types.UID]*process
	rules       []*Rule
	mostServing int
	// lease is the Lease as it was last read or written.
	lease *coordinationv1.Lease
}

// lock returns a group, which the caller must unlock.
func (k *Kubelet) lock(key string) *group {
	stored, _ := k.groups.LoadOrStore(key, &group{processes: map[types.UID]*process{}})
	g := stored.(*group)
	g.Lock()
	return g
}

func (k *Kubelet) sync(ctx context.Context, key string) error {
	g := k.lock(key)
	defer g.Unlock()

	cached, err := k.pods.ByIndex(byGroup, key)
	if err != nil {
		return err
	}
	g.track(cached, k.nextIP)
	var faults []error
	for _, p := range g.sorted() {
		faults = append(faults, k.schedule(ctx, g, p), k.run(p))
	}
	faults = append(faults, k.elect(ctx, key, g))
	g.mountSegments()
	for _, p := range g.sorted() {
		faults = append(faults, k.report(ctx, p))
	}
	return errors.Join(faults...)
}

// track keeps one process for each Pod. That of a Pod that vanished ends at once.
func (g *group) track(cached []any, nextIP func() string) {
	present := map[types.UID]bool{}
	for _, object := range cached {
		pod := object.(*corev1.Pod)
		present[pod.UID] = true
		if g.processes[pod.UID] == nil {
			g.processes[pod.UID] = &process{ip: nextIP()}
		}
		g.processes[pod.UID].pod, g.processes[pod.UID].fault = pod, g.faultOf(pod)
	}
	for uid, p := range g.processes {
		if !present[uid] {
			p.end(exitKilled, "")
			delete(g.processes, uid)
		}
	}
}

func (g *group) faultOf(pod *corev1.Pod) Fault {
	for _, rule := range slices.Backward(g.rules) {
		if fault := (*rule)(pod); fault != (Fault{}) {
			return fault
		}
	}
	return Fault{}
}

// sorted puts the oldest Pod first, so that in an election an old standby beats a new one.
func (g *group) sorted() []*process {
	return slices.SortedFunc(maps.Values(g.processes), func(a, b *process) int {
		return cmp.Or(a.pod.CreationTimestamp.Compare(b.pod.CreationTimestamp.Time), strings.Compare(a.pod.Name, b.pod.Name))
	})
}
