// Package check tries a cache as an engine would, with nothing but rights in the team's namespace.
package check

import "github.com/kvcache-operator/kvcache-operator/render/engine"

// Report is the outcome of a check, which has passed if it has no Failures.
type Report struct {
	// Binding and Pod are NAMESPACE/NAME. The Pod is the one in which the client ran.
	Binding string `json:"binding,omitempty"`
	Pod     string `json:"pod,omitempty"`
	Node    string `json:"node,omitempty"`
	// ClientVersion and StoreVersion are releases of Mooncake.
	ClientVersion string `json:"clientVersion,omitempty"`
	StoreVersion  string `json:"storeVersion,omitempty"`

	Members []Member `json:"members"`
	// Engine is absent in the check of a Binding.
	Engine   *Engine   `json:"engine,omitempty"`
	Warnings []string  `json:"warnings,omitempty"`
	Failures []Failure `json:"failures"`
}

// Result is what became of a member.
type Result string

// The results.
const (
	Passed  Result = "Passed"
	Failed  Result = "Failed"
	Skipped Result = "Skipped"
)

// Member has no segment if the leader chose it.
type Member struct {
	engine.Member
	Result Result `json:"result"`
	Figures
}

// Figures are absent if they could not be measured.
type Figures struct {
	LatencySeconds    float64 `json:"latencySeconds,omitempty"`
	PutBytesPerSecond int64   `json:"putBytesPerSecond,omitempty"`
	GetBytesPerSecond int64   `json:"getBytesPerSecond,omitempty"`
}

// Failure names the step that failed, and the member if it concerns one.
type Failure struct {
	Step    string `json:"step"`
	Member  string `json:"member,omitempty"`
	Message string `json:"message"`
	Remedy  string `json:"remedy"`
}

// Engine says with whom a Pod shares.
type Engine struct {
	// Guarded is true if the guard was found in a running process.
	Guarded bool     `json:"guarded"`
	Clients []Client `json:"clients"`
	// SharesWith and DiffersFrom name the Binding's other Pods as NAMESPACE/NAME.
	SharesWith  []string   `json:"sharesWith"`
	DiffersFrom []Stranger `json:"differsFrom"`
}

// Client is what the guard found as an engine connected. Its twin is in record.py.
type Client struct {
	Engine string `json:"engine"`
	Prefix string `json:"prefix"`
	// SharesNothing is the cause, if the guard could not tell what was loaded.
	SharesNothing string `json:"sharesNothing,omitempty"`
	// Facts make the prefix, and Naming is what the engine's own keys depend on.
	Facts  map[string]string `json:"facts,omitempty"`
	Naming map[string]string `json:"naming,omitempty"`
}

// Stranger is a Pod that does not find the checked Pod's keys.
type Stranger struct {
	Pod         string       `json:"pod"`
	Differences []Difference `json:"differences"`
}

// Difference is one setting, in the checked Pod and in another.
type Difference struct {
	Setting string `json:"setting"`
	Here    string `json:"here"`
	There   string `json:"there"`
}

func (r *Report) fail(step, message, remedy string) {
	r.Failures = append(r.Failures, Failure{Step: step, Message: message, Remedy: remedy})
}
