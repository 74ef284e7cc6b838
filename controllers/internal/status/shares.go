package status

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// Share is the part of a backend's status that one handler owns.
type Share struct {
	handler    string
	conditions []string
	fields     func(*v1alpha1.BackendStatus) v1alpha1.BackendStatus
}

// The handlers' shares.
var (
	Leader = Share{
		handler: "leader",
		conditions: []string{
			v1alpha1.ConditionLeaderAvailable, v1alpha1.ConditionElectionObserved, v1alpha1.ConditionRolloutComplete, v1alpha1.ConditionHandoverReady,
		},
		fields: func(s *v1alpha1.BackendStatus) v1alpha1.BackendStatus {
			return v1alpha1.BackendStatus{Endpoints: s.Endpoints, Leader: s.Leader, Handover: s.Handover}
		},
	}
	Membership = Share{
		handler: "membership",
		conditions: []string{
			v1alpha1.ConditionMembersMounted, v1alpha1.ConditionMembersUpdated, v1alpha1.ConditionCapacityObserved,
			v1alpha1.ConditionPoolWrites, v1alpha1.ConditionTierWasEmpty,
		},
		fields: func(s *v1alpha1.BackendStatus) v1alpha1.BackendStatus {
			return v1alpha1.BackendStatus{Capacity: s.Capacity, Groups: s.Groups, Members: s.Members, MemberImagesText: s.MemberImagesText}
		},
	}
	Moves = Share{
		handler: "moves",
		fields: func(s *v1alpha1.BackendStatus) v1alpha1.BackendStatus {
			return v1alpha1.BackendStatus{Moves: s.Moves, DrainedNodes: s.DrainedNodes}
		},
	}
	Disks = Share{
		handler:    "disks",
		conditions: []string{v1alpha1.ConditionDiskSpace},
		fields:     func(*v1alpha1.BackendStatus) v1alpha1.BackendStatus { return v1alpha1.BackendStatus{} },
	}
	Ledger = Share{
		handler: "ledger",
		fields: func(s *v1alpha1.BackendStatus) v1alpha1.BackendStatus {
			return v1alpha1.BackendStatus{UsedBy: s.UsedBy, Ledger: s.Ledger, LedgerSaved: s.LedgerSaved, LedgerSerial: s.LedgerSerial, OneKeySpace: s.OneKeySpace}
		},
	}
	Lifecycle = Share{
		handler:    "lifecycle",
		conditions: []string{v1alpha1.ConditionDeletable, v1alpha1.ConditionReady, v1alpha1.ConditionSafeSettings},
		fields: func(s *v1alpha1.BackendStatus) v1alpha1.BackendStatus {
			return v1alpha1.BackendStatus{CommonStatus: s.CommonStatus, ReleasedAt: s.ReleasedAt}
		},
	}
)

// Of returns the share's fields and conditions of a status. Only the conditions are a copy.
func (s Share) Of(status *v1alpha1.BackendStatus) v1alpha1.BackendStatus {
	own := s.fields(status)
	own.Conditions = slices.DeleteFunc(slices.Clone(status.Conditions), func(c metav1.Condition) bool {
		return !slices.Contains(s.conditions, c.Type)
	})
	return own
}

// Differs reports whether the share is different in two states of a backend.
func (s Share) Differs(a, b *v1alpha1.KVCacheBackend) bool {
	return !equality.Semantic.DeepEqual(s.Of(&a.Status), s.Of(&b.Status))
}

// Manager names the share's field manager.
func (s Share) Manager() string { return "kvcache-operator/" + s.handler }
