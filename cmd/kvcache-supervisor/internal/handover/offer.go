package handover

import (
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/election"
	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/snapshot"
)

// offer is what one term leaves to the next. It is pending from the term's start until after its end.
type offer struct {
	term     election.Term
	settings settings
	// dir has all of the term's files.
	dir string
	// began is when the term's master started, after so many others had crashed in a row.
	began     time.Time
	inherited int

	// settled is closed once either problem is set, or the archive is there.
	settled  chan struct{}
	problem  *problem
	manifest manifest
	fenced   time.Time

	claimed, withdrawn sync.Once
	successor          string
	// gone is closed once the offer has been taken or withdrawn.
	gone chan struct{}
}

func newOffer(term election.Term, settings settings, dir string) *offer {
	return &offer{term: term, settings: settings, dir: dir, settled: make(chan struct{}), gone: make(chan struct{})}
}

// index is the directory of the term's master.
func (o *offer) index() snapshot.Dir { return snapshot.Dir(filepath.Join(o.dir, "index")) }
func (o *offer) archive() string     { return filepath.Join(o.dir, "archive") }

func (o *offer) settle(p *problem) {
	o.problem = p
	close(o.settled)
}

// claim reserves the offer for one successor's term. So a snapshot is restored at most once, even if a Lease
// should come back from the past. The offer must have settled.
func (o *offer) claim(successor string) bool {
	o.claimed.Do(func() {
		o.successor = successor
		o.revokeWill()
	})
	return o.successor == successor && !closed(o.gone)
}

func (o *offer) withdraw() {
	o.withdrawn.Do(func() {
		o.revokeWill()
		_ = os.RemoveAll(o.dir)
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
