package v1alpha1

// ReasonNotEnforced is the reason of a False QuotaLedgerAvailable condition when the store runs
// without a ledger. Admission reads it to learn that of an external store.
const ReasonNotEnforced = "NotEnforced"
