package store

import (
	"context"
	"slices"
	"sync"
	"time"
)

// healthProbes are the /health requests whose answers no poll has used yet.
type healthProbes struct {
	pending map[candidate]*probe
	running sync.WaitGroup
}

type probe struct {
	done   chan struct{}
	answer Master
}

// askMasters asks every master for its health at once. A master on a lost node
// stays silent for seconds, so unless this is the first poll a late one keeps its
// previous answer, is named in late by its address, and wakes the poller when it is done.
func (p *poller) askMasters(ctx context.Context, target target, previous []Master, impatient bool) (masters []Master, late map[string]bool) {
	asked := make(map[candidate]*probe, len(target.masters))
	deadline := time.Now()
	for _, master := range target.masters {
		if asked[master] = p.health.pending[master]; asked[master] == nil {
			asked[master] = p.startProbe(ctx, master)
			deadline = time.Now().Add(p.pace.patience)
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
	probe := &probe{done: make(chan struct{})}
	p.health.running.Go(func() {
		ctx, cancel := context.WithTimeout(ctx, p.pace.healthTimeout)
		defer cancel()
		start := time.Now()
		health, err := p.client.Health(ctx, master.address)
		probe.answer = Master{Pod: master.pod, UID: master.uid, Address: master.address, At: start, Reachable: err == nil, Err: err, Health: health}
		close(probe.done)
		if time.Since(start) > p.pace.patience/2 {
			p.wake()
		}
	})
	return probe
}
