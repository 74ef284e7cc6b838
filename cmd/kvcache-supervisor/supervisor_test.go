package main

import (
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
)

func TestAStandbyPassesLivenessFailsReadinessAndNamesTheLeader(t *testing.T) {
	t.Parallel()
	lease := freeLease()
	leader := startReplica(t, lease, "master")
	leader.awaitMaster()
	standby := startReplica(t, lease, "master")
	standby.awaitStandby(leader)

	want := `{"status":"ok","role":"standby","ha_state":"standby","service_ready":false,"leader_address":"` +
		leader.identity() + `","view_version":1}`
	if status, body := standby.get("/health"); status != http.StatusOK || body != want {
		t.Errorf("/health gave %d %s, want 200 %s", status, body, want)
	}
	if status, body := standby.get("/get_all_segments"); status != http.StatusServiceUnavailable || !strings.Contains(body, "-1011") {
		t.Errorf("/get_all_segments gave %d %s, want 503 with code -1011", status, body)
	}

	standby.cut.Store(true)
	await(t, "a standby that cannot read the Lease names nobody", func() bool {
		_, body := standby.get("/health")
		return strings.Contains(body, `"leader_address":null`)
	})
}

func TestSIGTERMReleasesTheLeaseOnlyAfterAForkedMasterIsReaped(t *testing.T) {
	t.Parallel()
	var pid, releases atomic.Int64
	lease := freeLease()
	lease.OnWrite = func(written *coordinationv1.Lease) {
		if *written.Spec.HolderIdentity != "" {
			return
		}
		releases.Add(1)
		if state := processState(int(pid.Load())); state != "" {
			t.Errorf("the Lease was released while the master was in state %s", state)
		}
	}
	leader := startReplica(t, lease, "launcher")
	master, _ := leader.awaitMaster()
	pid.Store(int64(master))

	_ = leader.cmd.Process.Signal(syscall.SIGTERM)
	if code := leader.awaitExit(); code != 0 || releases.Load() != 1 {
		t.Errorf("exit code %d after %d releases, want 0 after one", code, releases.Load())
	}
}

func TestAKilledSupervisorTakesItsMasterWithIt(t *testing.T) {
	t.Parallel()
	for _, role := range []string{"master", "launcher"} {
		leader := startReplica(t, freeLease(), role)
		pid, _ := leader.awaitMaster()
		_ = leader.cmd.Process.Kill()
		await(t, "the master started as "+role+" is dead", func() bool { return !running(pid) })
	}
}

func TestASupervisorThatCannotRenewHasKilledItsMasterBeforeAnotherWins(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(*replica){
		"cut off": func(r *replica) { r.cut.Store(true) },
		"frozen":  func(r *replica) { _ = r.cmd.Process.Signal(syscall.SIGSTOP) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var pid atomic.Int64
			lease := freeLease()
			lease.OnWrite = func(written *coordinationv1.Lease) {
				if *written.Spec.LeaseTransitions > 1 && running(int(pid.Load())) {
					t.Errorf("%s won while the old master ran", *written.Spec.HolderIdentity)
				}
			}
			leader := startReplica(t, lease, "launcher")
			master, _ := leader.awaitMaster()
			pid.Store(int64(master))
			standby := startReplica(t, lease, "master")
			standby.awaitStandby(leader)

			fault(leader)
			standby.awaitMaster()
		})
	}
}

func TestADeposedSupervisorStandsByAndStartsItsNextMasterFromTheCurrentPolicy(t *testing.T) {
	t.Parallel()
	lease := freeLease()
	r := startReplica(t, lease, "master")
	first, policy := r.awaitMaster()
	if policy != "first" {
		t.Errorf("the first master read the policy %q, want the source's", policy)
	}

	other := &replica{host: "127.77.0.255"}
	lease.Put(other.identity(), 5)
	r.awaitStandby(other)
	if running(first) {
		t.Error("the deposed master still runs")
	}
	r.write("source", "second")
	lease.Put("", 5)
	if _, policy := r.awaitMaster(); policy != "second" {
		t.Errorf("the next master read the policy %q, want the source's new one", policy)
	}
}

func TestTheMastersLogsAndExitCodeAreTheSupervisors(t *testing.T) {
	t.Parallel()
	for route, want := range map[string]int{"/exit": 42, "/kill": 137} {
		lease := freeLease()
		r := startReplica(t, lease, "master")
		r.awaitMaster()
		r.get(route)
		if code := r.awaitExit(); code != want {
			t.Errorf("after %s the exit code is %d, want %d", route, code, want)
		}
		if holder, _ := lease.Holder(); holder != "" {
			t.Errorf("after %s the Lease still names %s", route, holder)
		}
		for _, stream := range []string{"stdout", "stderr"} {
			if line := "master on " + stream + " at " + r.identity(); !strings.Contains(r.read(stream), line) {
				t.Errorf("%s lacks %q", stream, line)
			}
		}
	}
}

func TestABadFlagFailsBeforeTheLeaseIsTouched(t *testing.T) {
	t.Parallel()
	lease := freeLease()
	r := startReplica(t, lease, "launcher", "-mistyped")
	if code := r.awaitExit(); code != 64 || !strings.Contains(r.read("stderr"), "-mistyped") {
		t.Errorf("exit code %d, want the master's 64 and its complaint", code)
	}
	if _, transitions := lease.Holder(); transitions != 0 {
		t.Errorf("the Lease changed hands %d times", transitions)
	}
}
