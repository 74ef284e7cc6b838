// Package logstore has what kvcache-supervisor and kvcache-etcd agree on.
package logstore

const (
	// Program is the name of the etcd, which lies beside the supervisor.
	Program = "kvcache-etcd"
	// Path answers with a Size, once the etcd is ready.
	Path = "/size"
	// LeaderLeaseSeconds is the least that a master accepts. It also waits so long before it serves.
	LeaderLeaseSeconds = 2
)

// Size is how much the etcd holds.
type Size struct {
	Bytes int64 `json:"bytes"`
	// Revision grows with each write.
	Revision int64 `json:"revision"`
}
