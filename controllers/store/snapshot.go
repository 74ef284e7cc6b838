package store

import (
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kvcache-operator/kvcache-operator/controllers/store/mooncake"
)

// Snapshot is what one backend's store last said. Its slices and maps are
// shared, and must not be changed.
type Snapshot struct {
	// BackendUID tells a backend from an earlier one of the same name.
	BackendUID types.UID
	// Taken is when the poll began.
	Taken time.Time
	// Masters has each leader Pod whose container may be running, by name, or
	// the one address of an external backend.
	Masters []Master
	// Leader is nil while no master serves.
	Leader *Leader
	// Vacant is since when this process has seen no Leader. It is zero while there is one.
	Vacant time.Time
	// Tenure is Leader's term. It also lasts while that master is silent.
	Tenure Tenure
	// Err says why there is no Leader if a master failed to answer, and
	// otherwise why a reading is stale. It is nil if all that were asked answered.
	Err error

	Segments Reading[[]mooncake.Segment]
	Capacity Reading[mooncake.Capacity]
	Writes   Reading[mooncake.Writes]
	Quotas   Reading[map[string]mooncake.Quota]
	// Pressed has the tenants whose quota has lately evicted a key or refused a put.
	Pressed map[string]bool
}

// Master is one master's answer to /health.
type Master struct {
	// Pod and UID are empty for an external backend.
	Pod string
	UID types.UID
	// Address is the host:port of the admin port.
	Address string
	// At is when the request that gave this answer was sent.
	At time.Time
	// Reachable is false, and Err says why, if no valid answer came.
	Reachable bool
	Err       error
	mooncake.Health
}

// Leader is the master that serves.
type Leader struct {
	// Pod and UID are empty for an external backend.
	Pod string
	UID types.UID
	// Address is the host:port of the admin port.
	Address string
	// Term changes whenever the serving master may have lost its memory. It
	// means nothing to another operator process.
	Term uint64
	// Since is when this operator process first saw the term.
	Since time.Time
}

// Tenure is a term as a backend's status records it. It is zero between two terms.
type Tenure struct {
	Pod string
	// Began is later for each term, also across restarts of the operator.
	Began time.Time
}

// Reading is one route's last good answer, and how the latest attempt went.
type Reading[T any] struct {
	Value T
	// At is when the request for Value was sent, and is zero if none has succeeded.
	At time.Time
	// Term is that of the leader which gave Value.
	Term uint64
	// Err is why the latest attempt failed; mooncake.ErrNotServing if there was no leader to ask.
	Err error
}

// Fresh reports whether Value is the present leader's latest answer.
func (r Reading[T]) Fresh() bool { return r.Err == nil && !r.At.IsZero() }

// Stale reports whether Value is left over from before a failed attempt.
func (r Reading[T]) Stale() bool { return r.Err != nil && !r.At.IsZero() }

// Unsupported reports whether the leader is too old to have the route.
func (r Reading[T]) Unsupported() bool { return errors.Is(r.Err, mooncake.ErrUnsupported) }

// Master returns the answer of the leader Pod with that UID.
func (s Snapshot) Master(uid types.UID) (Master, bool) {
	for _, master := range s.Masters {
		if master.UID == uid {
			return master, true
		}
	}
	return Master{}, false
}
