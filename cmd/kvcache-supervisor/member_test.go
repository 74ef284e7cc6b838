//go:build e2e || chaos || bench

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/procfs"

	"github.com/kvcache-operator/kvcache-operator/controllers/store/mooncake"
)

// member is real, and so is its mover. Its methods stand in for the operator, whose own orders the end-to-end suite tests.
type member struct {
	*os.Process

	store        *store
	address, log string
	// sweep has the tenants to list once the job names no more.
	sweep []string
}

var admin = mooncake.NewClient(prometheus.NewRegistry())

// addMovers returns once that many more members, which move their keys, have mounted.
func (s *store) addMovers(count int) (members []*member) {
	for range count {
		members = append(members, s.startMember(300))
	}
	for _, m := range members {
		m.await(mooncake.MemberMounted)
		s.t.Cleanup(func() {
			if written, _ := os.ReadFile(m.log); s.t.Failed() {
				s.t.Logf("a member wrote:\n%s", written[max(0, len(written)-3000):])
			}
		})
	}
	return members
}

// order returns nothing if the member does not answer.
func (m *member) order(order mooncake.Order) mooncake.Progress {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	progress, _ := admin.Order(ctx, m.address, order)
	return progress
}

func (m *member) progress() mooncake.Progress {
	return m.order(mooncake.Order{Action: mooncake.ActionWait})
}

func (m *member) await(state mooncake.MemberState) {
	m.store.t.Helper()
	await(m.store.t, "a member is "+string(state), func() bool { time.Sleep(100 * time.Millisecond); return m.progress().State == state })
}

// step gives the next order of a move, and reports whether nothing is left to do.
func (m *member) step() (done bool) {
	time.Sleep(100 * time.Millisecond)
	leaders, progress, ctx := m.store.serving(), m.progress(), m.store.t.Context()
	if len(leaders) == 0 || progress.State == "" {
		return false
	}
	leader := net.JoinHostPort(leaders[0].host, "29003")
	segments, err := admin.Segments(ctx, leader)
	own := slices.IndexFunc(segments, func(s mooncake.Segment) bool { return s.Name == progress.Segment })
	if own < 0 || progress.Unable != "" {
		return err == nil
	}
	order := mooncake.Order{
		Action: mooncake.ActionMove, Client: segments[own].Client, Endpoint: segments[own].Endpoint, Job: progress.Job, ClientTTLSeconds: 10, EvictsEarly: logs(),
	}
	for i, s := range segments {
		if i != own && s.Status == mooncake.SegmentOK {
			order.Targets = append(order.Targets, mooncake.Target{Segment: s.Name, Free: s.SizeBytes - s.UsedBytes})
		}
	}
	if len(order.Targets) == 0 {
		return false
	}
	if segments[own].Status == mooncake.SegmentOK {
		if progress.Ready {
			order.Job, _ = admin.Drain(ctx, leader, progress.Segment)
		}
	} else if job, err := admin.Job(ctx, leader, progress.Job); err == nil && job.Idle() {
		order.Sweep, done = m.sweep, job.Blocked == 0 || progress.Swept != nil && *progress.Swept == progress.Job
	}
	m.order(order)
	return done
}

// leave moves the member's keys, and has it unmount.
func (m *member) leave() mooncake.Progress {
	m.store.t.Helper()
	await(m.store.t, "the move ends", m.step)
	progress := m.order(mooncake.Order{Action: mooncake.ActionStop})
	m.await(mooncake.MemberResting)
	return progress
}

// signalAll reaches the member's children too, as the kubelet does.
func (m *member) signalAll(signal syscall.Signal) { _ = syscall.Kill(-m.Pid, signal) }

// catchCopying begins a move, and returns while the mover waits for the target, which is stopped.
func (m *member) catchCopying(target *member) (mover procfs.Proc) {
	m.store.t.Helper()
	await(m.store.t, "the job is there", func() bool { m.step(); return m.progress().Job != "" })
	target.signalAll(syscall.SIGSTOP)
	await(m.store.t, "the mover copies", func() bool {
		var journal struct{ SendingTo string }
		text, _ := os.ReadFile(fmt.Sprintf("/tmp/kvcache-member-%d/journal.json", m.Pid))
		return json.Unmarshal(text, &journal) == nil && journal.SendingTo != ""
	})
	mover, found := m.mover()
	if !found {
		m.store.t.Fatal("the mover has ended")
	}
	return mover
}

func (m *member) mover() (procfs.Proc, bool) {
	all, _ := procfs.AllProcs()
	for _, process := range all {
		if line, _ := process.CmdLine(); slices.Contains(line, fmt.Sprintf("/tmp/kvcache-member-%d/mover.py", m.Pid)) {
			return process, true
		}
	}
	return procfs.Proc{}, false
}
