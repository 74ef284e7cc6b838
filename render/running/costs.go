package running

import (
	"cmp"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
)

// LeaderRestartCost says what is lost when a leader gives way to one of the wanted inputs, or is empty if nothing is.
func (l Leader) LeaderRestartCost(wanted leaderrender.Inputs) string {
	had := cmp.Or(l.Serving, l.Current).Inputs
	lost := "the whole DRAM cache will be lost"
	if l.writesThrough() && wanted.DiskWrites != "" {
		lost = "keys that have not reached a disk will be lost, and the others will be read from disk"
	}
	switch report, _ := leaderrender.HandoverReady(l.lease); {
	case !wanted.Leader.KeepsCache():
		return lost
	case !had.Leader.KeepsCache():
		return lost + ", since the leader that serves now runs without KeepCache"
	case had.Leader.MultiTenancyEnabled() != wanted.Leader.MultiTenancyEnabled(), (had.DiskWrites == "") != (wanted.DiskWrites == ""):
		return lost + ", since no index is handed over when multiTenancy or the presence of a disk tier changes"
	case base.ChangesIndexFormat(had.Image, wanted.Image):
		return lost + ", since no index is handed over between Mooncake 0.3.14 and an earlier version"
	case report.Reason == v1alpha1.ReasonImageUnsupported, report.Reason == v1alpha1.ReasonPtraceForbidden:
		return lost + ", since HandoverReady is False (" + report.Reason + ")"
	}
	return ""
}

// writesThrough counts a leader with a log too, which cannot write on eviction.
func (l Leader) writesThrough() bool {
	runs := cmp.Or(l.Serving, l.Current)
	return runs != nil && (runs.Inputs.DiskWrites == v1alpha1.DiskWritesAlways || runs.Inputs.DiskWrites != "" && leaderrender.KeepsLog(l.lease))
}
