package base

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// The leader's ports.
const (
	RPCPort   = 50051
	AdminPort = 9003
)

// Component is the part of a backend that a child belongs to.
type Component string

// The parts of a backend.
const (
	ComponentLeader  Component = "leader"
	ComponentMember  Component = "member"
	ComponentPolicy  Component = "policy"
	ComponentNetwork Component = "network"
	// ComponentLeaderRecord and ComponentMemberRecord are the ControllerRevisions that hold Records. They differ
	// from their workloads' components, or a DaemonSet would take them for its own history.
	ComponentLeaderRecord Component = "leader-record"
	ComponentMemberRecord Component = "member-record"
	// ComponentCleaner empties disk directories, and outlives the other parts at teardown.
	ComponentCleaner Component = "cleaner"
	// ComponentSentinel makes a drain wait for a member.
	ComponentSentinel Component = "sentinel"
)

// Well-known labels, and the value that stands for the operator in both.
const (
	LabelName      = "app.kubernetes.io/name"
	LabelManagedBy = "app.kubernetes.io/managed-by"
	OperatorName   = "kvcache-operator"
)

// PolicyKey is the policy file's key in its ConfigMap.
const PolicyKey = "policy.yaml"

// LeaderName names a backend's leader Deployment, Service, Lease, account and RBAC.
func LeaderName(backend string) string { return ChildName(backend, "leader") }

// PolicyName names a backend's quota policy ConfigMap.
func PolicyName(backend string) string { return ChildName(backend, "policy") }

// MemberAccountName names the account and RBAC that a backend's members share.
func MemberAccountName(backend string) string { return ChildName(backend, "member") }

// MemberName names one group's DaemonSet.
func MemberName(backend, group string) string { return GroupChildName(backend, "member", group) }

// ChildName returns backend-suffix, or a form with a hash where that is not a valid Service name.
func ChildName(backend, suffix string) string {
	if name := backend + "-" + suffix; len(validation.IsDNS1035Label(name)) == 0 {
		return name
	}
	return hashedName(backend, suffix)
}

// GroupChildName returns backend-role-group, or a form with a hash where that is invalid or where
// a group or the leader of another backend could spell the same name.
func GroupChildName(backend, role, group string) string {
	if strings.Contains(backend, "-"+role) || strings.HasSuffix("-"+group, "-leader") {
		return hashedName(backend, role+"-"+group)
	}
	return ChildName(backend, role+"-"+group)
}

func hashedName(backend, suffix string) string {
	const maxSuffix, hashLength = 24, 10
	tail := Hash(backend + "/" + suffix)[:hashLength] + "-" + clip(suffix, maxSuffix)
	head := strings.ReplaceAll(backend, ".", "-")
	if head == "" || head[0] < 'a' {
		head = "kv-" + head
	}
	return clip(head, validation.DNS1035LabelMaxLength-len(tail)-1) + "-" + tail
}

func clip(name string, length int) string {
	return strings.TrimRight(name[:min(len(name), length)], "-.")
}

// BackendLabel returns the value of v1alpha1.LabelBackend for a backend's name.
func BackendLabel(backend string) string {
	if len(backend) <= validation.LabelValueMaxLength {
		return backend
	}
	hash := Hash(backend)
	return clip(backend, validation.LabelValueMaxLength-len(hash)-1) + "-" + hash
}

// Selector returns the labels that select one component of a backend.
func Selector(backend string, component Component) map[string]string {
	return map[string]string{v1alpha1.LabelBackend: BackendLabel(backend), v1alpha1.LabelComponent: string(component)}
}

// Labels returns the labels of a child or of its Pods.
func Labels(backend string, component Component) map[string]string {
	labels := Selector(backend, component)
	labels[LabelName] = "mooncake"
	labels[LabelManagedBy] = OperatorName
	return labels
}

// Hash returns 16 hex digits that identify a value's JSON form. The value must have one.
func Hash[T any](value T) string {
	digest := sha256.New()
	if err := json.NewEncoder(digest).Encode(value); err != nil {
		panic(fmt.Sprintf("hashing a %T: %v", value, err))
	}
	return hex.EncodeToString(digest.Sum(nil)[:8])
}

// HostPort joins a host and a port, with an IPv6 host in brackets.
func HostPort(host string, port int) string { return net.JoinHostPort(host, strconv.Itoa(port)) }

// ComponentLedger is the ConfigMap that records who owns each of a backend's tenants.
const ComponentLedger Component = "ledger"

// LedgerKey is the record's key in that ConfigMap.
const LedgerKey = "ledger.json"

// LedgerName names that ConfigMap.
func LedgerName(backend string) string { return ChildName(backend, string(ComponentLedger)) }
