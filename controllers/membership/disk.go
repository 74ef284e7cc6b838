package membership

import (
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/diagnose"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/objects"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/status"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
)

// Faults of a disk tier, and the reasons of TierWasEmpty.
const (
	reasonDiskMissing       = "DiskMissing"
	reasonDiskUnwritable    = "DiskUnwritable"
	reasonDiskUnknownTenant = "DiskHoldsUnknownTenant"

	reasonEmpty      = "Empty"
	reasonOldContent = "OldContent"
)

const unknownTenantError = "TENANT_NOT_REGISTERED"

// diskFault recognizes the disk tier's own faults, given what else is known to be wrong with the Pod.
func diskFault(m *member, general diagnose.Problem) (diagnose.Problem, bool) {
	disk := m.group.spec.Disk()
	if disk == nil {
		return diagnose.Problem{}, false
	}
	directory := fmt.Sprintf("directory %q%s", disk.Path, onNode(m.pod))
	if general.Reason == diagnose.ReasonMountFailed && strings.Contains(general.Message, `volume "`+memberrender.DiskVolume+`"`) {
		return diagnose.Problem{Reason: reasonDiskMissing, Message: fmt.Sprintf(
			"%s is missing; create it, writable by the member's user. %s", directory, general.Message)}, true
	}
	if check := m.diskCheck(); strings.HasPrefix(check, memberrender.DiskUnwritable) {
		return diagnose.Problem{Reason: reasonDiskUnwritable, Message: fmt.Sprintf(
			"%s is %s; chown it to that user, or set the group's securityContext.runAsUser to its owner", directory, check)}, true
	}
	if exit := m.lastExit(); m.diskCheck() == memberrender.DiskInUse || exit != nil && strings.TrimSpace(exit.Message) == memberrender.DiskInUse {
		return diagnose.Problem{Reason: reasonDiskInUse, Message: fmt.Sprintf(
			"%s is %s, so Pod %s waits; stop that one, or give this group another directory", directory, memberrender.DiskInUse, m.pod.Name)}, true
	}
	if exit := m.lastExit(); exit != nil && strings.Contains(exit.Message, unknownTenantError) {
		return diagnose.Problem{Reason: reasonDiskUnknownTenant, Message: fmt.Sprintf(
			"Pod %s exits with %s: %s", m.pod.Name, unknownTenantError, unknownTenantRemedy(m))}, true
	}
	return diagnose.Problem{}, false
}

func unknownTenantRemedy(m *member) string {
	return fmt.Sprintf("directory %q%s holds keys of a tenant that this backend does not have; empty the directory, or restore the ledger ConfigMap of the backend that wrote them",
		m.group.spec.Disk().Path, onNode(m.pod))
}

// diskCheck returns what the member's init container last said of its directory, or "".
func (m *member) diskCheck() string {
	check := objects.ContainerStatus(m.pod.Status.InitContainerStatuses, memberrender.DiskCheckContainer)
	if exit := objects.LastExit(check); exit != nil {
		return strings.TrimSpace(exit.Message)
	}
	return ""
}

// tierWasEmpty gives its verdict once, since later members find what this backend itself wrote.
func (a *assessment) tierWasEmpty() metav1.Condition {
	const kind = v1alpha1.ConditionTierWasEmpty
	if verdict := a.previous(kind); verdict.Status == metav1.ConditionTrue || verdict.Status == metav1.ConditionFalse {
		return verdict
	}
	checked, pending := 0, false
	for _, g := range a.groups {
		if g.spec.Disk() == nil {
			continue
		}
		for _, m := range g.members {
			if m.diskCheck() == memberrender.DiskHasContent {
				return status.False(kind, reasonOldContent, fmt.Sprintf(
					"directory %q%s had content when the disk tier first started, and any keys in it are served again; if that is not wanted, delete the backend, empty the directory and create the backend anew",
					g.spec.Disk().Path, onNode(m.pod)))
			}
		}
		empty := g.count(func(m *member) bool { return m.diskCheck() == memberrender.DiskEmpty })
		// A member that cannot start gives no answer, and waiting for it would let restarts of the others give a wrong one.
		stuck := g.count(func(m *member) bool {
			_, faulty := a.memberFault(m)
			return faulty && m.diskCheck() != memberrender.DiskEmpty
		})
		checked += empty
		pending = pending || !g.observed() || empty+stuck < g.desired()
	}
	if pending || checked == 0 {
		return status.Unknown(kind, v1alpha1.ReasonStarting, "not every member has looked at its directory yet")
	}
	return status.True(kind, reasonEmpty, fmt.Sprintf("%d members found an empty directory when the disk tier first started", checked))
}
