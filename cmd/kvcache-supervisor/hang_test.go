package main

import (
	"syscall"
	"testing"

	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
)

func TestAStoppedMasterIsReplacedAndABusyOneIsNot(t *testing.T) {
	t.Parallel()
	busy := startReplica(t, freeLease(), "master")
	worker, _ := busy.awaitMaster()
	busy.get("/busy")

	// Two hangs in a row give the busy one twice the time in which a hang is noticed.
	lease := freeLease()
	leader := startReplica(t, lease, "launcher")
	for range 2 {
		pid, _ := leader.awaitMaster()
		standby := startReplica(t, lease, "master")
		standby.awaitStandby(leader)
		if err := syscall.Kill(pid, syscall.SIGSTOP); err != nil {
			t.Fatal(err)
		}
		standby.awaitMaster()
		if code := leader.awaitExit(); code != leaderrender.SupervisorExitHung || running(pid) {
			t.Errorf("the supervisor exited with %d, and its master is in state %q", code, processState(pid))
		}
		leader = standby
	}
	if !running(worker) {
		t.Error("the busy master was killed")
	}
}
