package v1alpha1

// ReasonNotEnforced is the reason of a False QuotaLedgerAvailable condition when the store runs
// without a ledger.
const ReasonNotEnforced = "NotEnforced"
