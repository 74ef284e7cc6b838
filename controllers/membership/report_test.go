package membership

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/controllers/store"
	"github.com/kvcache-operator/kvcache-operator/controllers/store/mooncake"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

const (
	mountedKind = v1alpha1.ConditionMembersMounted
	updatedKind = v1alpha1.ConditionMembersUpdated
)

func placements(report v1alpha1.BackendStatus) map[string]string {
	found := map[string]string{}
	for _, m := range report.Members {
		found[m.SegmentName] = m.Group + "@" + m.NodeName
	}
	return found
}

func TestSegmentsAreJoinedToPods(t *testing.T) {
	s := settledScene(1)
	s.list("127.9.9.9:1", 1)
	s.expect(t, mountedKind, "True/Mounted", "1 of 1")
	if diff := cmp.Diff(map[string]string{"127.1.0.1:12300": "m@node-m-0", "127.9.9.9:1": "@"}, placements(s.publish())); diff != "" {
		t.Error(diff)
	}
}

func TestAnIPv6MemberIsMountedThoughItsProbeFails(t *testing.T) {
	s := settledScene(1)
	s.pod("m-0").Status.PodIP, s.pod("m-0").Status.ContainerStatuses[0].Ready = "fd00:0::7", false
	s.snapshot.Segments.Value = []mooncake.Segment{{ID: "1", Name: "[fd00::7]:13433", Endpoint: "fd00::7:15550"}}
	s.expect(t, mountedKind, "True/Mounted")
}

func TestMembersThatShareANodesAddressAreToldApart(t *testing.T) {
	s := settledScene(1,
		v1alpha1.MemberGroup{Name: "small", CapacityPerMember: resource.MustParse("1Gi")},
		v1alpha1.MemberGroup{Name: "big", CapacityPerMember: resource.MustParse("4Gi")})
	s.pod("small-0").Status.PodIP, s.pod("big-0").Status.PodIP, s.snapshot.Segments.Value = "127.3.0.1", "127.3.0.1", nil
	s.list("127.3.0.1:1", 2<<30)
	s.list("127.3.0.1:1", 2<<30)
	s.expect(t, mountedKind, "False/NotMounted", "small-0")

	s.list("127.3.0.1:2", 1<<30)
	if diff := cmp.Diff(map[string]string{"127.3.0.1:1": "big@node-big-0", "127.3.0.1:2": "small@node-small-0"}, placements(s.publish())); diff != "" {
		t.Error(diff)
	}
}

func TestAFailedListingKeepsTheLastOneAcrossAnOperatorRestart(t *testing.T) {
	s := settledScene(2)
	before := s.publish()
	failure := errors.New("timeout")
	for _, reading := range []store.Reading[[]mooncake.Segment]{{Value: s.snapshot.Segments.Value, At: epoch, Err: failure}, {Err: failure}} {
		s.snapshot.Segments = reading
		s.expect(t, mountedKind, "Unknown/ListingStale", "stale", "timeout")
		if after := s.publish(); !cmp.Equal(before.Members, after.Members) || !cmp.Equal(before.Groups, after.Groups) {
			t.Errorf("the listing became %v and %v", after.Members, after.Groups)
		}
	}
}

func TestALeaderWithoutAListingReadsUnknown(t *testing.T) {
	s := settledScene(2)
	s.snapshot.Segments = store.Reading[[]mooncake.Segment]{Err: mooncake.ErrUnsupported}
	s.expect(t, mountedKind, "Unknown/ListingUnsupported", "0.3.12")
	s.stop("m-0")
	s.expect(t, mountedKind, "False/Starting")
}

func TestARolloutLastsUntilItsLastReplacementMounts(t *testing.T) {
	s := settledScene(1)
	s.expect(t, updatedKind, "True/Updated")
	s.changeImage()
	s.expect(t, updatedKind, "False/RollingOut", "0 of 1")
	s.remove("m-0")
	s.addPod(s.sets[0], "new").Status.ContainerStatuses[0].State.Running.StartedAt.Time = s.now
	s.expect(t, updatedKind, "False/RollingOut")
	s.mount("new")
	s.expect(t, updatedKind, "True/Updated")
}

func TestUsageIsPublishedOnceInThirtySecondsAndTheTotalAtOnce(t *testing.T) {
	s := settledScene(1)
	for _, step := range []struct {
		after             time.Duration
		total, used, want int64
	}{{0, 100, 1, 1}, {10 * time.Second, 100, 2, 1}, {19 * time.Second, 100, 3, 1}, {time.Second, 100, 4, 4}, {time.Second, 200, 5, 5}} {
		s.advance(step.after)
		s.snapshot.Capacity.Value = mooncake.Capacity{TotalBytes: step.total, UsedBytes: step.used}
		if got := s.publish().Capacity; got.Total.Value() != step.total || got.Used.Value() != step.want {
			t.Errorf("at %+v the capacity is %s of %s", step, &got.Used, &got.Total)
		}
	}
	s.snapshot.Leader = nil
	if got := s.publish().Capacity; got != nil {
		t.Errorf("without a leader the capacity is %v", got)
	}
}

func TestPoolWritesReportsOnlyLastingFailure(t *testing.T) {
	const kind = v1alpha1.ConditionPoolWrites
	s := settledScene(1)
	step := func(after time.Duration, writes mooncake.Writes, want string) {
		t.Helper()
		s.advance(after)
		s.snapshot.Writes.Value = writes
		s.expect(t, kind, want)
	}
	step(0, mooncake.Writes{}, "Unknown/NoWrites")
	step(time.Second, mooncake.Writes{Completed: 1}, "True/WritesSucceed")
	step(time.Second, mooncake.Writes{Completed: 1, Refused: 5}, "True/WritesSucceed")
	step(time.Minute, mooncake.Writes{Completed: 1, Refused: 5}, "True/WritesSucceed")
	step(time.Second, mooncake.Writes{Completed: 1, Refused: 9}, "False/WritesRefused")
	s.history = history{}
	step(time.Second, mooncake.Writes{Completed: 1, Refused: 9}, "False/WritesRefused")
	step(time.Second, mooncake.Writes{Completed: 2, Refused: 9}, "True/WritesSucceed")
	step(forgetAfter, mooncake.Writes{Completed: 2, Refused: 9}, "Unknown/NoWrites")
	s.history = history{}
	step(time.Second, mooncake.Writes{Completed: 2, Refused: 9}, "Unknown/NoWrites")
	step(time.Second, mooncake.Writes{Completed: 3, Refused: 9}, "True/WritesSucceed")
	s.history = history{}
	step(time.Second, mooncake.Writes{Completed: 3, Refused: 9}, "True/WritesSucceed")
	s.snapshot.Writes.Term++
	step(time.Second, mooncake.Writes{Revoked: 1}, "Unknown/NoWrites")
	step(time.Minute, mooncake.Writes{Revoked: 2}, "False/TransfersFailing")
	step(time.Hour, mooncake.Writes{Revoked: 2}, "Unknown/NoWrites")
}

func TestPoolWritesSaysUntilWhenWritesWait(t *testing.T) {
	s := settledScene(1)
	s.backend.Status.Handover = &v1alpha1.HandoverStatus{Kept: true, WritesWaitUntil: new(metav1.NewTime(s.now.Add(time.Minute)))}
	s.expect(t, v1alpha1.ConditionPoolWrites, "False/WritesWait")
	s.advance(time.Minute)
	s.expect(t, v1alpha1.ConditionPoolWrites, "Unknown/NoWrites")
}

func statusBytes(tb testing.TB, report v1alpha1.BackendStatus) int {
	encoded, err := json.Marshal(report)
	if err != nil {
		tb.Fatal(err)
	}
	return len(encoded)
}

func TestStatusStaysSmallAtAnySize(t *testing.T) {
	for size, listed := range map[int]int{256: 256, 257: 0, 1000: 0} {
		s := settledScene(size)
		for i := range s.snapshot.Segments.Value {
			long := strings.Repeat("x", 1000)
			segment := &s.snapshot.Segments.Value[i]
			segment.Endpoint = segment.Name
			segment.ID, segment.Name, segment.Protocol, segment.Status = long, segment.Name+long, long, long
			s.pods[i+1].Spec.NodeName = long[:253]
		}
		report := s.publish()
		if bytes := statusBytes(t, report); len(report.Members) != listed || int(report.Groups[0].Mounted) != size || bytes > 256<<10 {
			t.Errorf("%d members: %d listed, %+v, %d bytes", size, len(report.Members), report.Groups, bytes)
		}
	}
}

// BenchmarkPass covers all that a pass works out during a rollout. A linear pass costs the same per Pod at both sizes.
func BenchmarkPass(b *testing.B) {
	for _, size := range []int{100, 1000} {
		b.Run(fmt.Sprint(size, "Pods"), func(b *testing.B) {
			s := settledScene(size)
			s.changeImage()
			var report v1alpha1.BackendStatus
			for b.Loop() {
				a := assess(s.observation)
				a.nextWave()
				report = a.report(&s.history)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*size), "ns/Pod")
			b.ReportMetric(float64(statusBytes(b, report)), "status-bytes")
		})
	}
}
