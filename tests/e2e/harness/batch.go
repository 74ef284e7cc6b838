package harness

import (
	"fmt"
	"testing"
	"time"
)

// Batch is one prompt in a client's registered memory: a key for each block, and a buffer for each layer.
// A client has one at a time.
type Batch struct {
	client *Client
	Blocks int
}

// Transfer is the outcome of moving a whole batch.
type Transfer struct {
	Took time.Duration `json:"took"`
	// Moved counts the blocks that succeeded.
	Moved int `json:"moved"`
	// Right is true if the memory holds all the bytes of the last put, and no others.
	Right bool `json:"right"`
}

// NewBatch allocates a batch.
func (c *Client) NewBatch(t testing.TB, blocks, layers, bufferBytes int) Batch {
	t.Helper()
	c.mustCall(t, "/batch", "new", fmt.Appendf(nil, `{"blocks":%d,"layers":%d,"size":%d}`, blocks, layers, bufferBytes))
	return Batch{c, blocks}
}

// Put stores random bytes under new keys in one call, and first removes those of the last put.
func (b Batch) Put(t testing.TB) Transfer {
	t.Helper()
	return b.client.mustCall(t, "/batch", "put", []byte("{}")).Transfer
}

// Add is Put, and keeps the keys of the last one.
func (b Batch) Add(t testing.TB) Transfer {
	t.Helper()
	return b.client.mustCall(t, "/batch", "add", []byte("{}")).Transfer
}

// Get clears the memory and loads the last put in one call.
func (b Batch) Get(t testing.TB) Transfer {
	t.Helper()
	return b.client.mustCall(t, "/batch", "get", []byte("{}")).Transfer
}

// RoundTrip returns the time of a Put and a Get, or an error unless all came back right.
func (b Batch) RoundTrip(t testing.TB) (time.Duration, error) {
	t.Helper()
	put := b.Put(t)
	if put.Moved != b.Blocks {
		return 0, fmt.Errorf("%d of %d blocks were stored, in %s", put.Moved, b.Blocks, put.Took)
	}
	get := b.Get(t)
	if get.Moved != b.Blocks || !get.Right {
		return 0, fmt.Errorf("of %d blocks, the get gave %+v", b.Blocks, get)
	}
	return put.Took + get.Took, nil
}

// Copy sends the bytes of the last put to a server that takes them all and then returns them.
func (b Batch) Copy(t testing.TB, host string, port int) Transfer {
	t.Helper()
	return b.client.mustCall(t, "/batch", "copy", fmt.Appendf(nil, `{"host":%q,"port":%d}`, host, port)).Transfer
}

// NewInjectedClient creates a pool and a Binding, and a client that has only what injection gives it.
func (b *Backend) NewInjectedClient(t testing.TB, ceiling string, options ...ClientOption) (*Binding, *Client) {
	t.Helper()
	binding := b.NewPool(t, ceiling).NewBinding(t, UniqueName("injected"), ceiling)
	b.WaitReady(t)
	binding.WaitReady(t)
	return binding, binding.NewInjectedClient(t, options...)
}
