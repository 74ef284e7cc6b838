package mooncake

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
)

// tasksAtOnce is how many keys a drain job names each half second. The master keeps 10,000 for all jobs together.
const tasksAtOnce = 1024

// Job is the state of a drain job, which names a segment's keys to its member.
type Job struct {
	Status string `json:"status_name"`
	// Active keys have been named. Blocked ones cannot be yet, as they are being read or written.
	Active  int64 `json:"active_units"`
	Blocked int64 `json:"blocked_units"`
}

// Idle reports whether the job has looked at the keys, and has none in the member's hands.
func (j Job) Idle() bool { return j.Status != "CREATED" && j.Status != "PLANNING" && j.Active == 0 }

// Drain stops puts to a segment, and returns the id of its job. A new leader knows neither.
func (c *Client) Drain(ctx context.Context, address, segment string) (job string, _ error) {
	body, _ := json.Marshal(struct { // It holds only text and a number.
		Segments []string `json:"segments"`
		AtOnce   int      `json:"max_concurrency"`
	}{[]string{segment}, tasksAtOnce})
	return call(ctx, c, request{method: http.MethodPost, address: address, path: "/api/v1/drain_jobs", body: body, limit: maxAnswerBytes}, func(body io.Reader) (string, error) {
		answer, err := decode[struct {
			ID string `json:"job_id"`
		}](body)
		if err == nil && answer.ID == "" {
			err = errors.New("job_id is missing")
		}
		return answer.ID, err
	})
}

// Job reads a drain job.
func (c *Client) Job(ctx context.Context, address, id string) (Job, error) {
	job, err := call(ctx, c, request{method: http.MethodGet, address: address, path: "/api/v1/drain_jobs/query", query: url.Values{"job_id": {id}}, limit: maxAnswerBytes}, decode[Job])
	if job.Status == "SUCCEEDED" {
		job.Blocked = 0 // The master keeps its last count, although those keys have gone since.
	}
	return job, err
}
