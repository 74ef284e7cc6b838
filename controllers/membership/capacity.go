package membership

import (
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/status"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

const (
	reasonObserved     = "Observed"
	reasonMetricsStale = "MetricsStale"

	// usageInterval keeps a busy store from causing a status write at every poll.
	usageInterval = 30 * time.Second
)

// usageThrottle remembers the last change of the published usage.
type usageThrottle struct {
	at   time.Time
	used int64
}

// capacity reports a change of the total at once, and one of the usage alone once in usageInterval.
func (a *assessment) capacity(throttle *usageThrottle) (*v1alpha1.Capacity, metav1.Condition) {
	const kind = v1alpha1.ConditionCapacityObserved
	reading, last := a.snapshot.Capacity, a.backend.Status.Capacity
	switch {
	case a.snapshot.Leader == nil:
		return nil, status.False(kind, v1alpha1.ReasonWaitingForLeader, "no leader serves")
	case !reading.Fresh():
		return last, status.Unknown(kind, reasonMetricsStale, fmt.Sprintf("any figures are stale, as the leader's metrics could not be read: %v", reading.Err))
	}
	total, used := reading.Value.TotalBytes, reading.Value.UsedBytes
	sameTotal := last != nil && last.Total.Value() == total
	switch {
	case sameTotal && last.Used.Value() == used:
	case sameTotal && !a.reached(throttle.at.Add(usageInterval)):
		used = throttle.used
	default:
		*throttle = usageThrottle{at: a.now, used: used}
	}
	return &v1alpha1.Capacity{
		Total: v1alpha1.Size(total), TotalText: v1alpha1.SizeText(total),
		Used: v1alpha1.Size(used), UsedText: v1alpha1.SizeText(used),
	}, status.True(kind, reasonObserved, "the serving leader reports its capacity")
}
