package controlplane

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"time"
)

const (
	auditPolicy = "audit-policy.yaml"
	auditLog    = "audit.log"
)

// Request is one request of the audited user, as the API server logged it.
type Request struct {
	Verb     string    `json:"verb"`
	URI      string    `json:"requestURI"`
	Received time.Time `json:"requestReceivedTimestamp"`
	Answered time.Time `json:"stageTimestamp"`
	Object   struct {
		Resource    string `json:"resource"`
		Subresource string `json:"subresource"`
		Namespace   string `json:"namespace"`
		Name        string `json:"name"`
	} `json:"objectRef"`
	Response struct {
		Code int `json:"code"`
	} `json:"responseStatus"`
	Annotations map[string]string `json:"annotations"`
}

// IsWrite reports whether the request asked for a change, whatever came of it.
func (r Request) IsWrite() bool {
	return !slices.Contains([]string{"get", "list", "watch"}, r.Verb)
}

// Forbidden reports whether RBAC refused the request.
func (r Request) Forbidden() bool {
	return r.Annotations["authorization.k8s.io/decision"] == "forbid"
}

func (r Request) String() string {
	o := r.Object
	return fmt.Sprintf("%s %s %s (%d)", r.Verb, path.Join(o.Resource, o.Subresource), path.Join(o.Namespace, o.Name), r.Response.Code)
}

func (c *ControlPlane) writeAuditPolicy(user string) error {
	const policy = `{"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"],
		"rules": [{"level": "Metadata", "users": [%q]}]}`
	return os.WriteFile(c.path(auditPolicy), fmt.Appendf(nil, policy, user), 0o600)
}

// Requests returns the audited requests that arrived at or after a time.
func (c *ControlPlane) Requests(since time.Time) ([]Request, error) {
	c.audit.Lock()
	defer c.audit.Unlock()
	if err := c.readAuditLog(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(c.audit.requests), func(r Request) bool { return r.Received.Before(since) }), nil
}

// readAuditLog takes in the complete lines that were added since the last call.
func (c *ControlPlane) readAuditLog() error {
	log, err := os.Open(c.path(auditLog))
	if err != nil {
		return err
	}
	defer log.Close()
	if _, err := log.Seek(c.audit.offset, io.SeekStart); err != nil {
		return err
	}
	added, err := io.ReadAll(log)
	if err != nil {
		return err
	}
	for line := range bytes.Lines(added[:bytes.LastIndexByte(added, '\n')+1]) {
		var request Request
		if err := json.Unmarshal(line, &request); err != nil {
			return fmt.Errorf("audit log: %w", err)
		}
		c.audit.requests = append(c.audit.requests, request)
		c.audit.offset += int64(len(line))
	}
	return nil
}
