//go:build e2e

package main

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

var unfinished = keys{"unfinished", 1, 14 << 20}

// stopMidPut returns a stopped client whose put has its space, and has sent only what sockets can buffer.
func (s *store) stopMidPut(leader *replica, member *os.Process) *client {
	s.t.Helper()
	writer := s.addClient()
	writer.fill(keys{oldKeys.prefix, 1, oldKeys.size})
	before := leader.metric("master_key_count")
	_ = member.Signal(syscall.SIGSTOP)
	defer func() { _ = member.Signal(syscall.SIGCONT) }()
	writer.begin("put", unfinished)
	leader.awaitMetric("master_key_count", before+1)
	_ = writer.process.Signal(syscall.SIGSTOP)
	return writer
}

func TestSnapshotWriterResumedAfterAHandoverOverwritesNothing(t *testing.T) {
	needSnapshots(t)
	s := newStore(t)
	leader := s.add(replicaOptions{})
	s.awaitLeader(leader)
	member, c := s.addMember(), s.addClient()
	c.fill(oldKeys)
	writer := s.stopMidPut(leader, member)
	leader = s.handOver(leader, replicaOptions{})

	// These take most of the memory that is left, and would take the unfinished put's if it were free.
	crowd := keys{"crowd", 32, 1 << 20}
	c.fill(crowd)
	_ = writer.process.Signal(syscall.SIGCONT)
	writer.finish()
	if old, crowded, late := c.readable(oldKeys), c.readable(crowd), c.readable(unfinished); old != oldKeys.count || crowded != crowd.count || late != 0 {
		t.Errorf("%d old keys, %d later ones and %d unfinished ones can be read", old, crowded, late)
	}

	c.do("remove", oldKeys)
	c.do("remove", crowd)
	if status, answer := leader.admin(http.MethodDelete, "/api/v1/tenant_quotas?tenant_id="+tenant, ""); status != http.StatusOK {
		t.Errorf("deleting the tenant: %d %s", status, answer)
	}
}

func TestSnapshotSpaceOfAnUnfinishedPutComesBack(t *testing.T) {
	needSnapshots(t)
	s := newStore(t, "-put_start_discard_timeout_sec=19", "-put_start_release_timeout_sec=20")
	leader := s.add(replicaOptions{})
	s.awaitLeader(leader)
	member, c := s.addMember(), s.addClient()
	_ = s.stopMidPut(leader, member).process.Kill()
	s.handOver(leader, replicaOptions{})
	// With the other 14 MiB still held, the store would evict some of these.
	all := keys{"all", 54, 1 << 20}
	await(t, "all of the memory can be used", func() bool { return c.do("put", all) == all.count && c.readable(all) == all.count })
}

func TestRealDrainingSegmentIsRestored(t *testing.T) {
	s := newStore(t)
	leader, c := s.filled(replicaOptions{})
	_, segment := leader.get("/get_all_segments")
	s.addMember()
	leader.awaitMetric("master_total_capacity_bytes", 128<<20)
	if status, answer := leader.admin(http.MethodPost, "/api/v1/drain_jobs", fmt.Sprintf(`{"segments":[%q]}`, segment)); status != http.StatusOK {
		t.Fatalf("starting a drain: %d %s", status, answer)
	}
	s.requireOutcome(s.handOver(leader, replicaOptions{}), c, kept)
}

func TestRealMembersRemountAfterAHandover(t *testing.T) {
	s := newStore(t)
	leader, c := s.filled(replicaOptions{template: "first"})
	leader = s.handOver(leader, replicaOptions{template: "second"})
	leader.awaitLog("Restored a trial snapshot")
	s.requireOutcome(leader, c, kept)
	// A member counts only once its remount has been accepted.
	leader.awaitMetric("master_active_clients", 1)
}

func TestSnapshotsThatFailHoldARolloutAndSayWhy(t *testing.T) {
	needSnapshots(t)
	s := newStore(t)
	leader := s.add(replicaOptions{})
	s.awaitLeader(leader)
	member := s.addMember()
	_ = s.stopMidPut(leader, member).process.Kill()
	leader = s.handOver(leader, replicaOptions{})
	_ = member.Signal(syscall.SIGTERM)
	leader.awaitMetric("master_total_capacity_bytes", 0)

	standby := s.add(replicaOptions{template: "next"})
	var ready metav1.Condition
	await(t, "the leader reports a problem", func() bool {
		return s.annotation(leader, v1alpha1.AnnotationHandoverReady, &ready) && ready.Status == metav1.ConditionFalse
	})
	if _, health := standby.get("/health"); ready.Reason != "SnapshotFailed" || strings.Contains(health, leader.identity()) || !leader.serves() {
		t.Errorf("HandoverReady is %+v, and the standby says %s", ready, health)
	}
}
