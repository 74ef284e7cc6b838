package mooncake

import (
	"encoding/json"
	"io"
	"math"
)

// decode reads a body that must be exactly one JSON value.
func decode[T any](body io.Reader) (T, error) {
	var value T
	data, err := io.ReadAll(body)
	if err != nil {
		return value, err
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
