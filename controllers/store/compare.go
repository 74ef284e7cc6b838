package store

import (
	"maps"
	"slices"

	"github.com/kvcache-operator/kvcache-operator/controllers/store/mooncake"
)

// same compares everything but the times.
func same(a, b Snapshot) bool {
	return sameShape(a, b) &&
		slices.Equal(a.Segments.Value, b.Segments.Value) && sameOutcome(a.Segments, b.Segments) &&
		a.Capacity.Value == b.Capacity.Value && sameOutcome(a.Capacity, b.Capacity) &&
		a.Writes.Value == b.Writes.Value &&
		maps.Equal(a.Quotas.Value, b.Quotas.Value) && sameOutcome(a.Quotas, b.Quotas) &&
		maps.Equal(a.Pressed, b.Pressed)
}

// sameShape compares who is there, and ignores usage, which never rests on a busy store.
func sameShape(a, b Snapshot) bool {
	return a.BackendUID == b.BackendUID && sameLeader(a.Leader, b.Leader) && a.Tenure == b.Tenure &&
		slices.EqualFunc(a.Masters, b.Masters, sameMaster) &&
		sameMounts(a.Segments.Value, b.Segments.Value) &&
		a.Capacity.Value.TotalBytes == b.Capacity.Value.TotalBytes
}

func sameLeader(a, b *Leader) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.Term == b.Term
}

func sameMaster(a, b Master) bool {
	return a.UID == b.UID && a.Address == b.Address && a.Health == b.Health && sameError(a.Err, b.Err)
}

func sameMounts(a, b []mooncake.Segment) bool {
	return slices.EqualFunc(a, b, func(x, y mooncake.Segment) bool {
		x.UsedBytes = y.UsedBytes
		return x == y
	})
}

func sameOutcome[T any](a, b Reading[T]) bool { return a.Term == b.Term && sameError(a.Err, b.Err) }

func sameError(a, b error) bool {
	if a == nil || b == nil {
		return a == nil && b == nil
	}
	return a.Error() == b.Error()
}
