//go:build transfers

package transfers

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kvcache-operator/kvcache-operator/render/engine"
)

var (
	// prompt takes most of a tenant's half of the member.
	prompt    = batch{Name: "prompt", Count: 30, Size: mebibyte}
	hugeValue = batch{Name: "huge", Count: 1, Size: 30 * mebibyte}
	// victims are the other tenant's keys.
	victims = batch{Name: "victim", Count: 30, Size: mebibyte}
)

const (
	// brisk carries the prompt in four seconds, which leaves time for a fault to strike.
	brisk = 60_000
	// lateBytes is the longest that the kernel waits between two tries of a connection.
	lateBytes = 70 * time.Second
)

// begin returns once the far client's call has moved some bytes. finish waits for its end.
func (r *rig) begin(action string, b batch) (finish func() result) {
	before, done := r.carried(), make(chan result, 1)
	go func() { done <- r.far.do(action, b) }()
	r.await("the transfer to start", func() bool { return r.carried() > before+2*mebibyte })
	return func() result {
		got := <-done
		r.t.Logf("the %s moved %d of %d keys in %s", action, got.Moved, b.Count, got.Took.Round(time.Second))
		return got
	}
}

func (r *rig) storePrompt() {
	if got := r.far.do("put", prompt); got.Moved != prompt.Count {
		r.t.Fatalf("storing the prompt gave %+v", got)
	}
}

// fill has the near tenant take what memory there is.
func (r *rig) fill() {
	r.await("the other tenant to store its keys", func() bool { return r.near.do("put", victims).Moved >= 8 })
}

// damage waits for late bytes, and returns the keys or buffers that they have changed.
func (r *rig) damage(check *client, action string, b batch) (wrong int) {
	read := 0
	holdsWithin(lateBytes, func() bool {
		got := check.do(action, b)
		read, wrong = read+got.Moved, got.Wrong
		return wrong > 0
	})
	if action == "get" && read == 0 {
		r.t.Fatal("none of the other tenant's keys could be read")
	}
	return wrong
}

func (r *rig) lateWrites() int {
	r.fill()
	r.heal()
	return r.damage(r.near, "get", victims)
}

func (r *rig) requireFarRecovers() {
	if !r.noGuard {
		r.await("the far client to store a key again", func() bool { return r.far.do("put", probe()).Moved == 1 || !r.far.running() })
		if !r.far.running() {
			r.t.Fatal("the far client was ended")
		}
	}
}

func pausedWriter(r *rig) int {
	r.limit(brisk / 4)
	finish := r.begin("put", prompt)
	r.far.pause(lasting(70 * time.Second))
	finish()
	r.fill()
	if !r.noGuard {
		r.await("the client to have been ended", func() bool { return !r.far.running() })
	}
	return r.damage(r.near, "get", victims)
}

func slowLink(b batch) func(*rig) int {
	return func(r *rig) int {
		r.limit(b.Count * b.Size * 8 / 1000 / 85)
		r.begin("put", b)()
		defer r.requireFarRecovers()
		return r.lateWrites()
	}
}

// acrossLeaders has the far client rest in mid-transfer while an empty leader gives the other tenant memory.
func acrossLeaders(action string) func(*rig) int {
	return func(r *rig) int {
		if action == "get" {
			r.storePrompt()
		}
		r.limit(brisk)
		finish := r.begin(action, prompt)
		r.far.pause(func() {
			r.replaceLeader()
			r.fill()
		})
		defer r.requireFarRecovers()
		if got := finish(); action == "get" {
			return got.Wrong
		}
		return r.damage(r.near, "get", victims)
	}
}

// Each fault runs twice: as the operator sets things up, where it must damage nothing, and without the protection, where it must.
func TestALateTransferDamagesNothing(t *testing.T) {
	t.Parallel()
	unguarded, unrelayed := setup{noGuard: true, ledger: true}, setup{noGuard: true, noRelay: true, ledger: true}
	// With this lease, a reader's is still good when it resumes on a loaded machine.
	longLease := setup{noGuard: true, noRelay: true, ledger: true, leaderFlags: []string{"-default_kv_lease_ttl=40000"}}
	for name, c := range map[string]struct {
		without setup
		wrong   func(*rig) int
	}{
		"NewConnectionsAreDropped": {unguarded, func(r *rig) int {
			r.far.do("put", probe())
			r.run(r.nearSide, "iptables -w -A INPUT -i link0 -p tcp --syn --dport "+memberPorts+" -j DROP",
				"iptables -w -A INPUT -i link0 -p tcp --dport "+memberPorts+" -j REJECT --reject-with tcp-reset")
			r.t.Logf("the put gave %+v", r.far.do("put", prompt))
			defer r.requireFarRecovers()
			return r.lateWrites()
		}},
		"ABlackHoleInMidPut": {unguarded, func(r *rig) int {
			r.limit(brisk)
			finish := r.begin("put", prompt)
			r.blackHole()
			finish()
			defer r.requireFarRecovers()
			return r.lateWrites()
		}},
		"ABlackHoleInMidGet": {unguarded, func(r *rig) int {
			r.storePrompt()
			r.limit(brisk)
			finish := r.begin("get", prompt)
			r.blackHole()
			wrong := finish().Wrong
			r.heal()
			defer r.requireFarRecovers()
			return wrong + r.damage(r.far, "late", prompt)
		}},
		"TheMemberIsPaused": {unrelayed, func(r *rig) (wrong int) {
			r.storePrompt()
			r.limit(brisk)
			finish := r.begin("get", prompt)
			r.member.pause(func() {
				rested := time.After(70 * time.Second)
				wrong = finish().Wrong
				<-rested
			})
			defer r.requireFarRecovers()
			return wrong + r.damage(r.far, "late", prompt)
		}},
		"TheClientIsPaused":             {unguarded, pausedWriter},
		"TheClientIsPausedAsPID1":       {setup{noGuard: true, ledger: true, firstProcess: true}, pausedWriter},
		"APutNeeds85Seconds":            {unguarded, slowLink(prompt)},
		"OneValueNeeds85Seconds":        {unguarded, slowLink(hugeValue)},
		"AWriterRestsAcrossLeaders":     {unrelayed, acrossLeaders("put")},
		"TheSameWithoutTheLedger":       {setup{noGuard: true, noRelay: true}, acrossLeaders("put")},
		"AReaderRestsWithinItsOldLease": {longLease, acrossLeaders("get")},
		// The guard alone does not help here.
		"ALeaderStartsEmptyUnderAPut": {setup{noRelay: true, ledger: true}, func(r *rig) int {
			r.limit(brisk / 6)
			finish := r.begin("put", hugeValue)
			r.replaceLeader()
			r.fill()
			finish()
			return r.damage(r.near, "get", victims)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			with := c.without
			with.noGuard, with.noRelay = false, false
			if wrong := c.wrong(newRig(t, with)); wrong > 0 {
				t.Errorf("%d keys or buffers hold wrong bytes", wrong)
			}
		})
		t.Run(name+"Unprotected", func(t *testing.T) {
			t.Parallel()
			wrong := c.wrong(newRig(t, c.without))
			if t.Logf("%d keys or buffers hold wrong bytes", wrong); wrong == 0 {
				t.Error("the fault did no damage, so its test shows nothing")
			}
		})
	}
}

// throttle lets the member run for a part of each second, until the returned function is called.
func (r *rig) throttle(running time.Duration) (stop func()) {
	stopped := make(chan struct{})
	go func() {
		for {
			r.member.pause(lasting(time.Second - running))
			select {
			case <-stopped:
				return
			case <-time.After(running):
			}
		}
	}()
	return func() { stopped <- struct{}{} }
}

// These run before the parallel tests, whose waiting clients would take the CPU.
func TestAPassingFaultLosesNoPut(t *testing.T) {
	for name, fault := range map[string]func(*rig) (end func()){
		"ABlipOfThreeSeconds": func(r *rig) func() {
			r.member.pause(lasting(3 * time.Second))
			return func() {}
		},
		"AMemberThatRunsHalfTheTime": func(r *rig) func() { return r.throttle(time.Second / 2) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, setup{})
			r.limit(3 * brisk)
			finish := r.begin("put", prompt)
			end := fault(r)
			put := finish()
			end()
			if got := r.far.do("get", prompt); put.Moved != prompt.Count || got.Moved != prompt.Count || got.Wrong > 0 {
				t.Errorf("the put gave %+v, and the get %+v", put, got)
			}
		})
	}
}

func TestABatchMayBeLongerThanMooncakesQueues(t *testing.T) {
	r, long := newRig(t, setup{leaderFlags: []string{"-default_kv_lease_ttl=5000"}}), batch{Name: "long", Count: 2000, Size: 80 * 32, Buffers: 80}
	if put, got := r.far.do("put", long), r.far.do("get", long); put.Moved != long.Count || got.Moved != long.Count || got.Wrong > 0 {
		t.Errorf("the put gave %+v, and the get %+v", put, got)
	}
}

func TestAMemberThatBarelyRunsDamagesNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, setup{ledger: true})
	r.limit(brisk)
	finish, end := r.begin("put", prompt), r.throttle(130*time.Millisecond)
	finish()
	r.fill()
	end()
	if wrong := r.lateWrites() + r.far.do("get", prompt).Wrong; wrong > 0 {
		t.Errorf("%d keys hold wrong bytes", wrong)
	}
}

func TestAMemberThatWasNeverMetEndsNoClient(t *testing.T) {
	t.Parallel()
	many := batch{Name: "many", Count: 1000, Size: 4096}
	for name, fault := range map[string]func(*rig){
		"Paused": func(r *rig) { r.member.signal(syscall.SIGSTOP) },
		"CutOff": (*rig).blackHole,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, setup{})
			r.far.do("report", batch{})
			fault(r)
			t.Logf("the put gave %+v", r.far.do("put", many))
			r.member.signal(syscall.SIGCONT)
			r.heal()
			r.requireFarRecovers()
		})
	}
}

func TestAnEngineWithoutTheGuardCannotConnectAndSaysWhy(t *testing.T) {
	t.Parallel()
	r := newRig(t, setup{})
	guarded := r.startClient("guarded", container(r.farSide, farIP, r.injected("SGLang", "far")))
	if got := guarded.do("put", probe()); got.Moved != 1 || !strings.Contains(guarded.logged(), "shares nothing") {
		t.Errorf("with the guard, and no engine that it knows, a put gave %+v", got)
	}
	r.noGuard = true
	bare := r.startClient("bare", container(r.farSide, farIP, r.injected("SGLang", "far")))
	r.await("the refusal", func() bool {
		return strings.Contains(bare.logged(), "Invalid HA backend entry: kvcache-guard-is-not-loaded")
	})
}

func TestAMemberKeepsItsMemoryWhileItsLeaderKnowsIt(t *testing.T) {
	t.Parallel()
	r := newRig(t, setup{leaderFlags: []string{"-client_ttl=30"}})
	r.storePrompt()
	r.run(r.nearSide, "iptables -w -A INPUT -i lo -p tcp --dport 50051 -j REJECT --reject-with tcp-reset")
	r.await("the member to lose its leader", func() bool { return strings.Contains(r.member.logged(), "cannot reach the leader") })
	r.heal()
	// By then the leader would have dropped a member that had not come back.
	if holdsWithin(40*time.Second, func() bool { return r.far.do("get", prompt).Moved == 0 }) {
		t.Error("the keys are gone")
	}
}

func TestASilentMemberIsDroppedBeforeAClientGivesUpOnIt(t *testing.T) {
	t.Parallel()
	r := newRig(t, setup{ledger: true})
	r.fill()
	r.member.pause(lasting(time.Duration(engine.Target{}.StallSeconds()) * time.Second))
	r.await("the member to lend memory again", func() bool { return r.near.do("put", probe()).Moved == 1 })
	if got := r.near.do("get", victims); got.Moved > 0 {
		t.Errorf("its old memory still serves %d keys", got.Moved)
	}
}
