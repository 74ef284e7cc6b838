package handover

import (
	"os"
	"sync"
	"time"

	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/election"
)

// offer is what one term leaves to the next. It is pending from the term's start until after its end.
type offer struct {
	term election.Term
	// settled is closed once either problem is set, or the archive is there.
	settled  chan struct{}
	problem  *problem
	manifest manifest
	archive  string
	fenced   time.Time

	claimed, withdrawn sync.Once
	successor          string
	// gone is closed once the offer has been taken or withdrawn.
	gone chan struct{}
}

func newOffer(term election.Term, archive string) *offer {
	return &offer{term: term, archive: archive, settled: make(chan struct{}), gone: make(chan struct{})}
}

func (o *offer) settle(p *problem) {
	o.problem = p
	close(o.settled)
}

// claim reserves the offer for one successor's term. So a snapshot is restored at most once, even if a Lease
// should come back from the past. The offer must have settled.
func (o *offer) claim(successor string) bool {
	o.claimed.Do(func() { o.successor = successor })
	return o.successor == successor && !closed(o.gone)
}

func (o *offer) withdraw() {
	o.withdrawn.Do(func() {
		_ = os.Remove(o.archive)
		close(o.gone)
	})
}

func closed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}
