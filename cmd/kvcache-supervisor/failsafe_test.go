//go:build e2e

package main

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

func at(step string, signal syscall.Signal) replicaOptions {
	return replicaOptions{env: []string{envStep + "=" + step, fmt.Sprintf("%s=%d", envSignal, signal)}}
}

func (r *replica) awaitLog(text string) {
	r.t.Helper()
	await(r.t, r.host+" logs "+text, func() bool { return strings.Contains(r.read("stderr"), text) })
}

func (r *replica) awaitStopped() {
	r.t.Helper()
	await(r.t, r.host+" is stopped", func() bool { return processState(r.cmd.Process.Pid) == "T" })
}

func TestRealSenderKilledAtEachStep(t *testing.T) {
	t.Parallel()
	steps := []string{"Fencing the master", "Fenced the master", "The snapshot is ready", "Sending the snapshot"}
	if !logs() {
		steps = append(steps, "has written its last snapshot")
	}
	for _, step := range steps {
		t.Run(step, func(t *testing.T) {
			s := newStore(t)
			sender, c := s.filled(at(step, syscall.SIGKILL))
			receiver := s.add(replicaOptions{})
			sender.signal(syscall.SIGTERM)
			s.requireOutcome(receiver, c, "PredecessorLost")
		})
	}
}

func TestRealReceiverKilledAtEachStepLeavesAThirdReplicaEmpty(t *testing.T) {
	t.Parallel()
	for _, step := range []string{"Won the Lease", "Asking the last leader", "Receiving the snapshot", "Restoring the snapshot", "Kept the cache"} {
		t.Run(step, func(t *testing.T) {
			s := newStore(t)
			sender, c := s.filled(replicaOptions{})
			receiver := s.add(at(step, syscall.SIGKILL))
			sender.signal(syscall.SIGTERM)
			receiver.awaitExit()
			s.requireOutcome(s.add(replicaOptions{}), c, "PredecessorLost")
		})
	}
}

func TestRealSenderThatFreezesIsGivenUpOnWhenItsOfferEnds(t *testing.T) {
	s := newStore(t)
	sender, c := s.filled(at("Sending the snapshot", syscall.SIGSTOP))
	receiver := s.add(replicaOptions{})
	sender.signal(syscall.SIGTERM)
	s.requireOutcome(receiver, c, "PredecessorLost")
}

// tamper stops a leader, and edits its snapshot's archive before it is sent.
func tamper(sender *replica, edit func(archive []byte) []byte) {
	sender.signal(syscall.SIGTERM)
	sender.awaitStopped()
	archive := strings.TrimPrefix(sender.termFiles("archive")[0], sender.dir)
	sender.write(archive, string(edit([]byte(sender.read(archive)))))
	sender.signal(syscall.SIGCONT)
}

func TestRealTruncatedSnapshot(t *testing.T) {
	s := newStore(t)
	sender, c := s.filled(at("The snapshot is ready", syscall.SIGSTOP))
	receiver := s.add(replicaOptions{})
	tamper(sender, func(archive []byte) []byte { return archive[:len(archive)/2] })
	s.requireOutcome(receiver, c, "SnapshotInvalid")
}

func TestRealSnapshotSwappedForAnEarlierOne(t *testing.T) {
	s := newStore(t)
	pause := at("The snapshot is ready", syscall.SIGSTOP)
	first, c := s.filled(pause)
	second := s.add(pause)
	var earlier []byte
	tamper(first, func(archive []byte) []byte { earlier = archive; return archive })
	s.requireOutcome(second, c, kept)
	c.do("remove", oldKeys)
	c.fill(keys{"usurper", oldKeys.count, oldKeys.size})

	third := s.add(replicaOptions{})
	tamper(second, func([]byte) []byte { return earlier })
	s.requireOutcome(third, c, "SnapshotInvalid")
}

// fenceByOutage leaves a replica with a snapshot, and no way to the Lease.
func fenceByOutage(r *replica) {
	r.cut.Store(true)
	r.awaitLog("The snapshot is ready")
}

func TestRealOutageKeepsTheCacheOfASoleReplica(t *testing.T) {
	s := newStore(t)
	leader, c := s.filled(replicaOptions{})
	fenceByOutage(leader)
	leader.cut.Store(false)
	leader.awaitLog("Kept the cache")
	await(t, "the new report", func() bool { return s.awaitLeader(leader).Kept })
	s.requireOutcome(leader, c, kept)
}

func TestRealReplicaThatServesInBetweenVoidsTheSnapshot(t *testing.T) {
	s := newStore(t)
	first, c := s.filled(replicaOptions{})
	fenceByOutage(first)
	between := s.add(replicaOptions{noHandover: true})
	c.fill(keys{"usurper", oldKeys.count, oldKeys.size})
	between.signal(syscall.SIGTERM)
	between.awaitExit()
	first.cut.Store(false)
	s.requireOutcome(first, c, "NoPredecessor")
}

func TestRealLeaseMadeAgainVoidsTheSnapshot(t *testing.T) {
	s := newStore(t)
	first, c := s.filled(replicaOptions{})
	fenceByOutage(first)
	backup := s.lease.Lease()
	s.lease.Delete()
	between := s.add(replicaOptions{})
	c.fill(keys{"usurper", oldKeys.count, oldKeys.size})
	between.signal(syscall.SIGKILL)
	between.awaitExit()
	delete(backup.Annotations, v1alpha1.AnnotationHandover)
	s.lease.Recreate(backup)
	first.cut.Store(false)
	s.requireOutcome(first, c, "SnapshotInvalid")
}

func TestRealChangeOfTheDiskTierStartsEmpty(t *testing.T) {
	s := newStore(t)
	sender, c := s.filled(replicaOptions{})
	receiver := s.add(replicaOptions{template: "next", flags: []string{"-enable_offload=true"}})
	sender.signal(syscall.SIGTERM)
	s.requireOutcome(receiver, c, "SettingsChanged")
}

func TestSnapshotReplicaThatFailsItsProofReplacesTheLeaderOnlyWhenTold(t *testing.T) {
	t.Parallel()
	for reason, options := range map[string]replicaOptions{
		// A stand-in for an image that has dropped the switch.
		v1alpha1.ReasonImageUnsupported: {launcher: []string{"env", "-u", "MOONCAKE_MASTER_SERVICE_SNAPSHOT_TEST_SKIP_CLEANUP"}},
		v1alpha1.ReasonPtraceForbidden:  {env: []string{envNoPtrace + "=1"}},
	} {
		t.Run(reason, func(t *testing.T) {
			needSnapshots(t)
			s := newStore(t)
			sender, c := s.filled(replicaOptions{})
			receiver := s.add(options)
			var ready metav1.Condition
			await(t, "the leader names its standby's fault", func() bool {
				return s.annotation(sender, v1alpha1.AnnotationHandoverReady, &ready) && ready.Reason == v1alpha1.ReasonSuccessorUnable
			})
			if _, health := receiver.get("/health"); strings.Contains(health, sender.identity()) {
				t.Errorf("the standby counts as fit: %s", health)
			}
			s.lease.Annotate(v1alpha1.AnnotationNoSuccessor, "true")
			receiver.awaitStandby(sender)
			sender.signal(syscall.SIGTERM)
			s.requireOutcome(receiver, c, reason)
			if s.annotation(receiver, v1alpha1.AnnotationHandoverReady, &ready); ready.Status != metav1.ConditionFalse || ready.Reason != reason {
				t.Errorf("HandoverReady is %+v", ready)
			}
			if left := receiver.termFiles("index/*"); len(left) > 0 {
				t.Errorf("its master has snapshots: %v", left)
			}
			receiver.signal(syscall.SIGTERM)
			receiver.awaitExit()
		})
	}
}

func TestSnapshotReplicaThatCannotRestoreLeavesTheLeaseToOneThatCan(t *testing.T) {
	needSnapshots(t)
	s := newStore(t)
	sender, c := s.filled(replicaOptions{})
	for range 3 {
		s.add(replicaOptions{env: []string{envNoPtrace + "=1"}}).awaitLog("Standing by")
	}
	s.requireOutcome(s.handOver(sender, replicaOptions{}), c, kept)
}
