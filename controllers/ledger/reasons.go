package ledger

import "github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"

// Reasons of the conditions of pools and Bindings. docs/tasks/troubleshooting.md gives the remedy for each fault.
const (
	reasonReady    = "Ready"
	reasonDeleting = "Deleting"

	reasonResolved        = "Resolved"
	reasonPoolNotFound    = "PoolNotFound"
	reasonBackendNotFound = "BackendNotFound"

	reasonAvailable        = "Available"
	reasonNotEnforced      = v1alpha1.ReasonNotEnforced
	reasonLedgerUnreadable = "LedgerUnreadable"

	reasonWritable       = "Writable"
	reasonPolicyReadOnly = "PolicyReadOnly"
	reasonQuotaRefused   = "QuotaRefused"

	reasonAllocatable    = "Allocatable"
	reasonNoCapacity     = "NoCapacity"
	reasonWithinTotal    = "WithinTotal"
	reasonOversubscribed = "Oversubscribed"

	reasonExclusive       = "Exclusive"
	reasonDomainTaken     = "DomainTaken"
	reasonBackendTaken    = "BackendTaken"
	reasonDomainReleasing = "DomainReleasing"
	reasonKeysRemain      = "KeysRemain"
	reasonPodsRemain      = "PodsRemain"
	reasonForeignTenant   = "ForeignTenant"
	reasonLedgerPending   = "LedgerPending"
	reasonRestartNeeded   = "RestartNeeded"
	reasonLimitReached    = "LimitReached"

	reasonObserved     = "Observed"
	reasonQuotaPending = "QuotaPending"

	reasonGranted      = "Granted"
	reasonProportional = "Proportional"
	reasonCappedByPool = "CappedByPool"
	reasonZeroGrant    = "ZeroGrant"
	reasonFairShare    = "FairShare"

	reasonGuaranteed        = "Guaranteed"
	reasonGuaranteeTooLarge = "GuaranteeTooLarge"
	reasonNotFair           = "PolicyNotFair"

	reasonAllowed             = "Allowed"
	reasonNamespaceNotAllowed = "NamespaceNotAllowed"

	reasonAtGrant    = "AtGrant"
	reasonBelowGrant = "BelowGrant"

	reasonUnused     = "Unused"
	reasonInUse      = "InUse"
	reasonRecordFull = "RecordFull"
)

// Reasons of the Events on a backend.
const (
	eventDomainPurged   = "DomainPurged"
	eventDomainFlushed  = "DomainFlushed"
	eventDomainRetired  = "DomainRetired"
	eventDomainsKept    = "DomainsKept"
	eventRecordNotSaved = "RecordNotSaved"
)
