package store

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kvcache-operator/kvcache-operator/controllers/store/mooncake"
	"github.com/kvcache-operator/kvcache-operator/informers"
)

// healthProbes are the /health requests whose answers no poll has used yet.
type healthProbes struct {
	pending map[candidate]*probe
	running sync.WaitGroup
	// answered is set when a late answer has come.
	answered atomic.Bool
	// quiet is true of a poll that no event and no fast period has asked for.
	quiet bool
}

type probe struct {
	done   chan struct{}
	answer Master
	// late is set once a poll has gone on without the answer.
	late atomic.Bool
}

// askMasters asks every master for its health at once. A master on a lost node
// stays silent for seconds, so unless this is the first poll a late one keeps its
// previous answer, is named in late by its address, and wakes the poller when it is done.
func (p *poller) askMasters(ctx context.Context, target target, previous []Master, impatient bool) (masters []Master, late map[string]bool) {
	asked := make(map[candidate]*probe, len(target.masters))
	deadline := time.Now()
	// Asking the others again for a late answer's sake would make one of them late in turn, for ever.
	collecting := p.health.answered.Swap(false) && p.health.quiet
	for _, master := range target.masters {
		asked[master] = p.health.pending[master]
		if i := slices.IndexFunc(previous, master.is); asked[master] == nil && collecting && i >= 0 {
			asked[master] = &probe{done: make(chan struct{}), answer: previous[i]}
			close(asked[master].done)
		} else if asked[master] == nil {
			asked[master] = p.startProbe(ctx, master)
			deadline = time.Now().Add(p.pace.healthWait)
		}
	}
	p.health.pending, late = map[candidate]*probe{}, map[string]bool{}
	for _, master := range target.masters {
		probe := asked[master]
		if !impatient {
			<-probe.done
		}
		sleep(ctx, time.Until(deadline), probe.done)
		select {
		case <-probe.done:
		default:
			probe.late.Store(true)
		}
		select {
		case <-probe.done:
			masters = append(masters, probe.answer)
		default:
			p.health.pending[master], late[master.address] = probe, true
			if i := slices.IndexFunc(previous, master.is); i >= 0 {
				masters = append(masters, previous[i])
			}
		}
	}
	return masters, late
}

func (p *poller) startProbe(ctx context.Context, master candidate) *probe {
	probe := &probe{done: make(chan struct{}), answer: Master{Pod: master.pod, UID: master.uid, Address: master.address, Err: mooncake.ErrUnreachable}}
	p.health.running.Go(func() {
		defer func() {
			close(probe.done)
			if probe.late.Load() {
				p.health.answered.Store(true)
				p.wake()
			}
		}()
		defer informers.SurvivePanic()
		ctx, cancel := context.WithTimeout(ctx, p.pace.healthTimeout)
		defer cancel()
		start := time.Now()
		health, err := p.client.Health(ctx, master.address)
		probe.answer = Master{Pod: master.pod, UID: master.uid, Address: master.address, At: start, Reachable: err == nil, Err: err, Health: health}
	})
	return probe
}
