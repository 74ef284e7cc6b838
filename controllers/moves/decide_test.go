package moves

import (
	"testing"
	"time"

	"github.com/kvcache-operator/kvcache-operator/controllers/store/mooncake"
)

func TestAMoveTakesTheStepThatKeepsMost(t *testing.T) {
	move, sweep := verdict{action: mooncake.ActionMove}, verdict{action: mooncake.ActionMove, sweep: true}
	draining := func(job *mooncake.Job, more func(*situation)) func(*situation) {
		return func(s *situation) {
			s.segment.Status, s.segment.UsedBytes, s.job, s.progress.Job, s.progress.MovedKeys = "DRAINING", 0, job, "2", 1000
			if more != nil {
				more(s)
			}
		}
	}
	blocked := func(keys int64) *mooncake.Job { return &mooncake.Job{Status: "RUNNING", Blocked: keys} }
	stalled := func(s *situation) { s.stalledFor = leasePatience }
	for name, c := range map[string]struct {
		edit func(*situation)
		want verdict
	}{
		"no job before the mover has silenced Mooncake's worker": {func(*situation) {}, move},
		"then a job":               {func(s *situation) { s.progress.Ready = true }, verdict{action: mooncake.ActionMove, drain: true}},
		"an empty member":          {func(s *situation) { s.segment.UsedBytes = 0 }, stop("")},
		"a deleted backend":        {func(s *situation) { s.tearingDown = true }, stop("")},
		"a sole member":            {func(s *situation) { s.targets = nil }, stop("no other member could take them")},
		"a renamed group":          {func(s *situation) { s.targets, s.coming = nil, true }, wait},
		"more room is coming":      {func(s *situation) { s.targets[0].Free, s.coming = 1, true }, wait},
		"enough room is there":     {func(s *situation) { s.coming = true }, move},
		"a hand-over":              {func(s *situation) { s.listingErr = mooncake.ErrNotServing }, wait},
		"a lost leader":            {func(s *situation) { s.listingErr, s.unlistedFor = mooncake.ErrNotServing, time.Minute }, stop("no leader served")},
		"an empty leader":          {func(s *situation) { s.segment = nil }, stop("the leader does not know its memory")},
		"a job that has not begun": {draining(&mooncake.Job{Status: "CREATED"}, nil), move},
		"keys in hand":             {draining(&mooncake.Job{Status: "RUNNING", Active: 1}, stalled), move},
		"all moved or dropped":     {draining(blocked(0), nil), stop("")},
		"a snapshot comes first":   {draining(blocked(0), func(s *situation) { s.snapshotsSoon = true }), wait},
		"but not past the bound":   {draining(blocked(0), func(s *situation) { s.snapshotsSoon, s.late = true, true }), stop("scaleIn.moveTimeoutSeconds ran out")},

		"read keys are listed where the order matters little": {draining(blocked(1), func(s *situation) { s.roomy = true }), sweep},
		"a full store first lets their leases run out":        {draining(blocked(500), nil), move},
		"then it lists many":                                  {draining(blocked(10), stalled), sweep},
		"and gives up a few":                                  {draining(blocked(9), stalled), stop("they were being read throughout")},
		"a job that is not known":                             {draining(nil, stalled), sweep},
		"a listing ends the move":                             {draining(blocked(5), func(s *situation) { s.progress.Swept = new("2") }), stop("")},
		"but not one from before a hand-over":                 {draining(blocked(5), func(s *situation) { s.progress.Swept = new("1") }), move},
	} {
		s := situation{segment: &mooncake.Segment{Status: mooncake.SegmentOK, UsedBytes: 10}, targets: []mooncake.Target{{Free: 10}}}
		if c.edit(&s); decide(s) != c.want {
			t.Errorf("%s: the verdict is %+v, want %+v", name, decide(s), c.want)
		}
	}
}

func TestAnOutcomeCountsWhatWasLeftAndWhatWasEvicted(t *testing.T) {
	at := func(term uint64, keys, puts int64) counts {
		return counts{term, mooncake.Metrics{Capacity: mooncake.Capacity{Keys: keys, UsedBytes: keys * 10}, Writes: mooncake.Writes{Completed: puts}}}
	}
	for name, c := range map[string]struct {
		move  move
		cause string
		after counts
		want  outcome
	}{
		"a sole member":   {move{total: 1000, left: -1}, "alone", at(1, 100, 0), outcome{dropped: 100}},
		"one of several":  {move{total: 400, left: -1}, "late", at(1, 100, 0), outcome{dropped: 40, estimated: true}},
		"keys being read": {move{left: 3, progress: mooncake.Progress{DroppedKeys: 2}}, "read", at(1, 100, 0), outcome{dropped: 5}},
		"a full store":    {move{}, "", at(1, 80, 5), outcome{evicted: 25}},
		"another leader":  {move{}, "", at(2, 80, 0), outcome{}},
	} {
		if c.move.before = at(1, 100, 0); c.move.outcome(c.cause, c.after) != c.want {
			t.Errorf("%s: the outcome is %+v, want %+v", name, c.move.outcome(c.cause, c.after), c.want)
		}
	}
}

func TestAMemberThatStopsBeforeItIsToldToStillHasItsCauseNamed(t *testing.T) {
	now := time.Now()
	for want, mv := range map[string]move{
		"scaleIn.moveTimeoutSeconds ran out": {deadline: now},
		"its mover keeps failing":            {deadline: now.Add(time.Second), progress: mooncake.Progress{Unable: "its mover keeps failing"}},
		"the member stopped":                 {deadline: now.Add(time.Second)},
	} {
		if got := mv.whyStopped(now); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
