package mooncake

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math"
)

// maxEntries bounds the segments, tenants or samples of one answer. It is five times a backend's Bindings.
const maxEntries = 10_000

var errTooMany = fmt.Errorf("%w: over %d entries", ErrTooLarge, maxEntries)

// decode reads a body that must be exactly one JSON value.
func decode[T any](body io.Reader) (T, error) {
	var value T
	data, err := io.ReadAll(body)
	if err != nil {
		return value, err
	}
	// Every entry is an object, and takes many times its own bytes once it is decoded.
	if bytes.Count(data, []byte("{")) > maxEntries {
		return value, errTooMany
	}
	err = json.Unmarshal(data, &value)
	return value, err
}

// signed fits one of the store's unsigned sizes into a Kubernetes quantity.
func signed(size uint64) int64 {
	if size > math.MaxInt64 {
		return math.MaxInt64
	}
	return int64(size)
}
