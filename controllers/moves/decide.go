package moves

import (
	"errors"
	"time"

	"github.com/kvcache-operator/kvcache-operator/controllers/store/mooncake"
)

const (
	// leaderPatience outlasts a hand-over.
	leaderPatience = 30 * time.Second
	// leasePatience outlasts the lease on a key that was read once.
	leasePatience = 12 * time.Second
	// fewPercent of a member's keys are not worth the order of eviction. Each is recomputed once.
	fewPercent = 1

	causeLate = "scaleIn.moveTimeoutSeconds ran out"
)

// situation is all that one move's next step rests on.
type situation struct {
	progress mooncake.Progress
	// listingErr is why there is no listing, and unlistedFor how long that has been so.
	listingErr  error
	unlistedFor time.Duration
	// segment is nil if the leader does not list the member. job is nil if it has none, or one that is not known.
	segment *mooncake.Segment
	job     *mooncake.Job
	targets []mooncake.Target
	// coming means that more targets are about to mount.
	coming bool
	// roomy means that the store will evict nothing soon, so the order of its keys matters little.
	roomy bool
	// stalledFor is how long no key has been moved or dropped.
	stalledFor time.Duration

	tearingDown, late, snapshotsSoon bool
}

// verdict is what to do now. An order to stop with keys left has a cause.
type verdict struct {
	action       mooncake.Action
	drain, sweep bool
	cause        string
}

func stop(cause string) verdict { return verdict{action: mooncake.ActionStop, cause: cause} }

var wait = verdict{action: mooncake.ActionWait}

func decide(s situation) verdict {
	switch {
	case s.tearingDown:
		return stop("")
	case s.late:
		return stop(causeLate)
	case s.progress.Unable != "":
		return stop(s.progress.Unable)
	case errors.Is(s.listingErr, mooncake.ErrUnsupported):
		return stop("the leader's Mooncake is too old")
	case s.listingErr != nil && s.unlistedFor > leaderPatience:
		return stop("no leader served")
	case s.listingErr != nil:
		return wait
	case s.segment == nil:
		return stop("the leader does not know its memory")
	}
	v := s.whileListed()
	if v.action == mooncake.ActionStop && s.snapshotsSoon && s.progress.MovedKeys > 0 {
		return wait
	}
	return v
}

func (s situation) whileListed() verdict {
	open, free := s.segment.Status == mooncake.SegmentOK, int64(0)
	for _, target := range s.targets {
		free += target.Free
	}
	switch swept := s.progress.Swept; {
	case open && s.segment.UsedBytes == 0, s.segment.Status == mooncake.SegmentDrained:
		return stop("")
	case !open && (swept != nil && *swept == s.progress.Job || s.job != nil && s.job.Idle() && s.job.Blocked == 0):
		return stop("")
	case s.coming && (len(s.targets) == 0 || open && free < s.segment.UsedBytes):
		return wait
	case len(s.targets) == 0:
		return stop("no other member could take them")
	case open:
		return verdict{action: mooncake.ActionMove, drain: s.progress.Ready}
	}
	return s.whileDraining()
}

// whileDraining sees to the keys that the job does not name, because they are being read. Only a listing finds those,
// and the leader takes that for a read of every key. It then evicts at random, which breaks most prefixes.
func (s situation) whileDraining() verdict {
	move := verdict{action: mooncake.ActionMove}
	switch {
	case s.job != nil && !s.job.Idle():
	case s.job != nil && s.roomy:
		move.sweep = true
	case s.stalledFor < leasePatience:
	case s.job != nil && s.job.Blocked*100 < (s.progress.MovedKeys+s.progress.DroppedKeys)*fewPercent:
		return stop("they were being read throughout")
	default:
		move.sweep = true
	}
	return move
}
