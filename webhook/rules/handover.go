package rules

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
)

// defaultHandover fills in a backend's handover, and revises one that no user wrote. It restarts no leader by itself,
// unless the edit takes the user's own value away. The other defaults must be in place.
func (rules Rules) defaultHandover(backend, old *v1alpha1.KVCacheBackend) {
	leader := backend.Leader()
	if leader == nil || leader.Handover != "" && (old == nil || wroteHandover(backend) || leader.Handover != handoverOf(old)) {
		return
	}
	stays := old != nil && handoverOf(old) == v1alpha1.HandoverNone && old.Leader().Mode().Elected && old.Leader().MemberAddressing != v1alpha1.AddressingLease
	switch {
	case old != nil && handoverOf(old) == "" && rules.servesWithoutHandover(backend, old):
	case !leader.Mode().Elected, leader.MemberAddressing == v1alpha1.AddressingLease:
		leader.Handover = v1alpha1.HandoverNone
	case leader.Handover == "" && old != nil && wroteHandover(old):
		leader.Handover = v1alpha1.HandoverKeepCache
	case stays:
		// No default is None there, so a user chose it, though the record of that has gone.
		leader.Handover = v1alpha1.HandoverNone
	case rules.servesWithoutHandover(backend, old):
		leader.Handover = ""
	default:
		leader.Handover = v1alpha1.HandoverKeepCache
	}
}

func handoverOf(backend *v1alpha1.KVCacheBackend) v1alpha1.Handover {
	return ptr.Deref(backend.Leader(), v1alpha1.Leader{}).Handover
}

// servesWithoutHandover reports whether the leader would be spared a restart by going without one.
func (rules Rules) servesWithoutHandover(backend, old *v1alpha1.KVCacheBackend) bool {
	without := backend.Defaulted()
	without.Leader().Handover = ""
	if old != nil && old.Managed() != nil && leaderrender.InputsOf(rules.Config, without).Equal(leaderrender.InputsOf(rules.Config, old.Defaulted())) {
		return true
	}
	if rules.Running == nil {
		return false
	}
	store := rules.Running.Store(cmp.Or(old, backend))
	runs := cmp.Or(store.Serving, store.Current)
	// A store that is adopted keeps what it runs, whatever else differs.
	return runs != nil && !runs.Inputs.Leader.KeepsCache() && (old == nil || store.Wanted(rules.Config, without).Stamp == runs.Stamp)
}

var handoverField = fieldpath.MakePathOrDie("spec", "connection", "managed", "leader", "handover")

// wroteHandover reports whether a client manages the field. What a webhook fills in has no manager.
func wroteHandover(backend *v1alpha1.KVCacheBackend) bool {
	return slices.ContainsFunc(backend.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		var fields fieldpath.Set
		return entry.Subresource == "" && entry.FieldsV1 != nil && fields.FromJSON(entry.FieldsV1.GetRawReader()) == nil && fields.Has(handoverField)
	})
}
