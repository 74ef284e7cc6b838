package mooncake

import (
	"context"
	"errors"
	"io"
	"net/http"
)

// Health is a master's own account of its role.
type Health struct {
	// Serving is false on a standby, and on a winner that is still warming up.
	Serving bool
	// LeaderAddress is the Lease holder that this master knows of, as Mooncake
	// spells it. It is empty without an election, or without access to the Lease.
	LeaderAddress string
	// View counts the elections that this master knows of.
	View uint64
}

// Health reads /health, which every version answers in every role.
func (c *Client) Health(ctx context.Context, address string) (Health, error) {
	return call(ctx, c, request{method: http.MethodGet, address: address, path: "/health", limit: maxAnswerBytes}, parseHealth)
}

func parseHealth(body io.Reader) (Health, error) {
	answer, err := decode[struct {
		ServiceReady  *bool  `json:"service_ready"`
		LeaderAddress string `json:"leader_address"`
		View          uint64 `json:"view_version"`
	}](body)
	if err != nil {
		return Health{}, err
	}
	if answer.ServiceReady == nil {
		return Health{}, errors.New("service_ready is missing")
	}
	return Health{Serving: *answer.ServiceReady, LeaderAddress: printable(answer.LeaderAddress), View: answer.View}, nil
}
