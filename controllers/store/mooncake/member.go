package mooncake

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
)

// The routes in this file are those that render/member/python adds to a member's REST port.

// Action is what a member is to do about leaving.
type Action string

// The actions. Each tells the member that the operator is there.
const (
	ActionWait Action = "Wait"
	ActionMove Action = "Move"
	// ActionStop has it unmount. It then exits if its Pod was deleted, and rests otherwise.
	ActionStop Action = "Stop"
	// ActionResume has one that rests mount again.
	ActionResume Action = "Resume"
)

// Order has more than its Action only for ActionMove.
type Order struct {
	Action Action `json:"action"`
	// Client and Endpoint are those of the member's segment.
	Client           string   `json:"client"`
	Endpoint         string   `json:"endpoint"`
	Job              string   `json:"job"`
	Targets          []Target `json:"targets,omitempty"`
	ClientTTLSeconds int      `json:"clientTTLSeconds"`
	EvictsEarly      bool     `json:"evictsEarly"`
	// Sweep has the tenants whose keys are to be listed, once the job names no more.
	Sweep []string `json:"sweep,omitempty"`
}

// Target is a segment that may take keys. The lowest rank with room gets them.
type Target struct {
	Segment string `json:"segment"`
	Free    int64  `json:"free"`
	Rank    int    `json:"rank"`
}

// MemberState is how far a member has got with leaving.
type MemberState string

// The states, in their order.
const (
	MemberMounted  MemberState = "Mounted"
	MemberMoving   MemberState = "Moving"
	MemberStopping MemberState = "Stopping"
	MemberResting  MemberState = "Resting"
)

// Progress is a member's answer to any Order.
type Progress struct {
	State   MemberState `json:"state"`
	Segment string      `json:"segment"`
	// Ready means that the mover runs, and that Mooncake's own worker takes no more tasks.
	Ready bool `json:"ready"`
	// Job is that of the last order, and Swept that after which a listing has accounted for every key.
	Job   string  `json:"job"`
	Swept *string `json:"swept"`
	// Unable says why no key can be moved.
	Unable string `json:"unable"`

	MovedKeys   int64 `json:"movedKeys"`
	MovedBytes  int64 `json:"movedBytes"`
	DroppedKeys int64 `json:"droppedKeys"`
}

// Order sends one to the member at address.
func (c *Client) Order(ctx context.Context, address string, order Order) (Progress, error) {
	body, _ := json.Marshal(order) // It holds only text and numbers.
	progress, err := call(ctx, c, request{method: http.MethodPost, address: address, path: "/move", body: body, limit: maxAnswerBytes}, decode[Progress])
	progress.Unable = printable(progress.Unable)
	return progress, err
}

// DiskFree returns the room in the file system of a member's disk tier. It is zero if that has no inode left.
func (c *Client) DiskFree(ctx context.Context, address string) (int64, error) {
	return call(ctx, c, request{method: http.MethodGet, address: address, path: "/disk", limit: maxAnswerBytes}, func(body io.Reader) (int64, error) {
		answer, err := decode[struct {
			Free uint64 `json:"freeBytes"`
		}](body)
		return signed(answer.Free), err
	})
}
