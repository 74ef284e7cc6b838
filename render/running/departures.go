package running

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
)

const (
	shareLost = "their share of the DRAM cache will be lost"
	// UsablePercent is how full the leader lets the memory get.
	UsablePercent = 90
)

// Up returns the members that may hold keys.
func (g Group) Up() []*corev1.Pod {
	runs := func(c corev1.ContainerStatus) bool { return c.Name == memberrender.Container && c.State.Running != nil }
	return slices.DeleteFunc(slices.Clone(g.Pods), func(pod *corev1.Pod) bool {
		return pod.DeletionTimestamp != nil || !slices.ContainsFunc(pod.Status.ContainerStatuses, runs)
	})
}

// WaveSize returns how many of a group's members restart at a time.
func WaveSize(spec *v1alpha1.MemberGroup, members int) int {
	size, _ := intstr.GetScaledValueFromIntOrPercent(spec.MaxUnavailable, members, false) // A bad one is 0.
	return max(size, 1)
}

// MemberRestartCost says what is lost when some of a defaulted backend's groups restart, or stop if it lacks them. It is empty if nothing is.
func (s Store) MemberRestartCost(backend *v1alpha1.KVCacheBackend, groups []string) string {
	d := Departure{Away: map[string]int{}, Returns: true}
	for _, name := range groups {
		members := len(s.Group(name).Up())
		d.Away[name] = members
		i := slices.IndexFunc(backend.Groups(), func(spec v1alpha1.MemberGroup) bool { return spec.Name == name })
		if d.Returns = d.Returns && i >= 0; i >= 0 {
			spec := &backend.Groups()[i]
			d.Away[name] = min(WaveSize(spec, members), members)
			// Smaller members leave the least room in the last wave.
			if had := s.Group(name).Current; had != nil {
				d.Added += min(spec.CapacityPerMember.Value()-had.Inputs.Group.CapacityPerMember.Value(), 0) * int64(members-d.Away[name])
			}
		}
	}
	return s.Cost(backend, d)
}

// Departure is an edit at the moment when it leaves the least memory.
type Departure struct {
	// Away counts the members of each group that are out of the store.
	Away map[string]int
	// Added is the change in the others' memory.
	Added int64
	// Returns means that the members come back to their disks.
	Returns bool
}

// Cost says what is lost, or is empty if nothing is.
func (s Store) Cost(backend *v1alpha1.KVCacheBackend, d Departure) string {
	remaining, moves, someDisks, allDisks := d.Added, true, false, true
	for _, g := range s.Groups {
		members := g.Up()
		for i, pod := range members {
			record, away := g.RecordOf(pod), d.Away[g.Name]
			if away > 0 {
				hasDisk := record != nil && record.Inputs.Group.Disk() != nil
				moves, someDisks, allDisks = moves && memberrender.MoveTimeout(&pod.ObjectMeta) > 0, someDisks || hasDisk, allDisks && hasDisk
			}
			if i >= away && record != nil && !memberrender.Drained(backend, pod) {
				remaining += record.Inputs.Group.CapacityPerMember.Value()
			}
		}
	}
	lost, onDisk := shareLost, ""
	if d.Returns && someDisks && allDisks && s.writesThrough() {
		lost = "their keys that have not reached disk will be lost, and the others will be read from disk"
	} else if someDisks && !d.Returns {
		onDisk = "keys that are only on their disks stay there"
	}
	switch capacity, room := backend.Status.Capacity, remaining/100*UsablePercent; {
	case !moves:
		return lost + ", since members move no keys with an earlier template, before Mooncake 0.3.13, or with a moveTimeoutSeconds of 0"
	case remaining <= 0:
		return lost + ", since no other member stays to take their keys"
	case capacity == nil:
		return "their keys will move to the other members, as far as those have room"
	case capacity.Used.Value() > room:
		return fmt.Sprintf("their keys will move, and the store will evict about %s of the %s that it holds to make room", v1alpha1.SizeText(capacity.Used.Value()-room), capacity.UsedText)
	}
	return onDisk
}
