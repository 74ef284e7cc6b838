package handover

import (
	"errors"
	"syscall"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// Why a cache is not kept. Users see these in status.handover and in the HandoverReady condition.
const (
	reasonNoPredecessor   = "NoPredecessor"
	reasonPredecessorLost = "PredecessorLost"
	reasonSnapshotFailed  = v1alpha1.ReasonSnapshotFailed
	reasonSnapshotInvalid = "SnapshotInvalid"
	reasonSettingsChanged = "SettingsChanged"
	reasonVersionChanged  = "VersionChanged"
	reasonCrashLoop       = v1alpha1.ReasonCrashLoop
	reasonRestoreFailed   = v1alpha1.ReasonRestoreFailed
)

// problem is why a cache is not kept. It travels between supervisors as JSON.
type problem struct {
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

func (p *problem) Error() string { return p.Message }

// explain returns the problem that err is, or else makes one of it.
func explain(err error, reason, context string) *problem {
	if known, ok := errors.AsType[*problem](err); ok || err == nil {
		return known
	}
	return &problem{reason, context + ": " + err.Error()}
}

// explainProof tells a node that forbids ptrace from an image that lacks something.
func explainProof(err error) *problem {
	if errors.Is(err, syscall.EPERM) || errors.Is(err, syscall.EACCES) || errors.Is(err, syscall.ENOSYS) {
		return explain(err, v1alpha1.ReasonPtraceForbidden, "the node's seccomp profile, security module or kernel.yama.ptrace_scope forbids ptrace")
	}
	return explain(err, v1alpha1.ReasonImageUnsupported, "this image, with these flags, failed a trial hand-over; it needs Mooncake 0.3.12 or 0.3.13 logging to standard error at level INFO, or a later one built with etcd")
}
