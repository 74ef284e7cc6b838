package snapshot

import (
	"fmt"

	"github.com/klauspost/compress/zstd"
	"github.com/tinylib/msgp/msgp"
)

// value is one encoded MessagePack value. What is not edited is passed on byte for byte.
type value = []byte

// pair is one entry of a map.
type pair struct{ key, value value }

// split returns the first count values of data.
func split(data []byte, count uint32) ([]value, error) {
	values := make([]value, 0, min(int(count), len(data)))
	for range count {
		rest, err := msgp.Skip(data)
		if err != nil {
			return nil, err
		}
		values, data = append(values, data[:len(data)-len(rest)]), rest
	}
	return values, nil
}

// readArray returns the elements of an array that must have at least so many.
func readArray(array value, atLeast int) ([]value, error) {
	count, rest, err := msgp.ReadArrayHeaderBytes(array)
	if err != nil {
		return nil, err
	}
	if int(count) < atLeast {
		return nil, fmt.Errorf("an array has %d elements, and should have at least %d", count, atLeast)
	}
	return split(rest, count)
}

func readMap(encoded value) ([]pair, error) {
	count, rest, err := msgp.ReadMapHeaderBytes(encoded)
	if err != nil {
		return nil, err
	}
	values, err := split(rest, 2*count)
	var pairs []pair
	for i := 0; i+1 < len(values); i += 2 {
		pairs = append(pairs, pair{values[i], values[i+1]})
	}
	return pairs, err
}

// field returns the place of a map's value, so that it can be read and replaced.
func field(pairs []pair, name string) (*value, error) {
	for i := range pairs {
		if key, _, _ := msgp.ReadStringBytes(pairs[i].key); key == name {
			return &pairs[i].value, nil
		}
	}
	return nil, fmt.Errorf("a map lacks the field %s", name)
}

func readInt(encoded value) (int64, error) {
	number, _, err := msgp.ReadInt64Bytes(encoded)
	return number, err
}

func number(n int64) value { return msgp.AppendInt64(nil, n) }

func text(s string) value { return msgp.AppendString(nil, s) }

func array(values ...value) value {
	encoded := msgp.AppendArrayHeader(nil, uint32(len(values)))
	for _, v := range values {
		encoded = append(encoded, v...)
	}
	return encoded
}

func mapOf(pairs ...pair) value {
	encoded := msgp.AppendMapHeader(nil, uint32(len(pairs)))
	for _, p := range pairs {
		encoded = append(append(encoded, p.key...), p.value...)
	}
	return encoded
}

// The master reads only frames that state their size, which a single segment always does. Neither
// constructor fails on these options.
var (
	compressor, _   = zstd.NewWriter(nil, zstd.WithSingleSegment(true), zstd.WithEncoderConcurrency(1))
	decompressor, _ = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1))
)
