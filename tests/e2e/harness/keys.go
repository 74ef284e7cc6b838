package harness

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"
)

// Keys is a run of numbered keys. Each value is derived from its key and tenant, so any client can check it.
type Keys struct {
	Prefix       string
	Count, Bytes int
}

// keysAtOnce keeps each request to a client short.
const keysAtOnce = 50_000

func (c *Client) eachKey(t testing.TB, action string, keys Keys) (right int) {
	t.Helper()
	for first := 0; first < keys.Count; first += keysAtOnce {
		answer := c.mustCall(t, "/keys", action, fmt.Appendf(nil, `{"prefix":%q,"first":%d,"end":%d,"size":%d}`,
			keys.Prefix, first, min(first+keysAtOnce, keys.Count), keys.Bytes))
		if answer.Wrong > 0 {
			t.Fatalf("%d of the keys %s-* hold wrong bytes", answer.Wrong, keys.Prefix)
		}
		right += answer.Hits
	}
	return right
}

// TryFill puts each key once, and returns how many the store took.
func (c *Client) TryFill(t testing.TB, keys Keys) int { t.Helper(); return c.eachKey(t, "put", keys) }

// Readable reads each key once, and returns how many hit. Wrong bytes fail the test.
func (c *Client) Readable(t testing.TB, keys Keys) int { t.Helper(); return c.eachKey(t, "get", keys) }

// RemoveKeys removes each by force.
func (c *Client) RemoveKeys(t testing.TB, keys Keys) { t.Helper(); c.eachKey(t, "remove", keys) }

// Fill repeats TryFill until the store has taken every key.
func (c *Client) Fill(t testing.TB, keys Keys) {
	t.Helper()
	Eventually(t, "puts of "+keys.Prefix, func() error { return keys.all(c.TryFill(t, keys)) })
}

// RequireKeys waits until every key can be read.
func (c *Client) RequireKeys(t testing.TB, keys Keys) {
	t.Helper()
	Eventually(t, "reads of "+keys.Prefix, func() error { return keys.all(c.Readable(t, keys)) })
}

func (k Keys) all(succeeded int) error {
	if succeeded != k.Count {
		return fmt.Errorf("%d of %d succeeded", succeeded, k.Count)
	}
	return nil
}

// ReadThrough looks keys up at random for a time, puts those that it misses, and returns how many it missed.
func (c *Client) ReadThrough(keys Keys, reads int, period time.Duration) (misses int, _ error) {
	answer, err := c.call("/read-through", "", fmt.Appendf(nil, `{"count":%d,"size":%d,"reads":%d,"seconds":%f}`, keys.Count, keys.Bytes, reads, period.Seconds()))
	return reads - answer.Hits, err
}

// Replay serves requests, each a prompt's block ids, and returns how many blocks hit. A block's size is a multiple of 64.
func (c *Client) Replay(requests [][]json.Number, blockBytes int64) (hits int, _ error) {
	body, err := json.Marshal(map[string]any{"requests": requests, "size": blockBytes})
	if err != nil {
		return 0, err
	}
	answer, err := c.call("/replay", "", body)
	if answer.Wrong > 0 {
		err = fmt.Errorf("%d blocks hold wrong bytes", answer.Wrong)
	}
	return answer.Hits, err
}
