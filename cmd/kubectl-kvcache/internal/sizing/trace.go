// Package sizing works out from a trace of requests what hit rate each amount of memory would give.
package sizing

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The limits of a trace.
const (
	MaxTraceBytes = 256 << 20
	maxLineBytes  = 4 << 20
	maxBlocks     = 20_000_000
)

// ErrTooLarge is for a file past MaxTraceBytes.
var ErrTooLarge = fmt.Errorf("it is larger than the limit of %d MiB; take a shorter period of the traffic", MaxTraceBytes>>20)

// Trace has each request's blocks, numbered from zero in the order in which they first come.
type Trace struct {
	// Blocks has those of all requests, and Ends the index after each request's last.
	Blocks   []int32
	Ends     []int32
	Distinct int
}

// id is any number of 64 bits, with a sign or without.
type id uint64

func (i *id) UnmarshalJSON(text []byte) error {
	digits, negative := bytes.CutPrefix(text, []byte("-"))
	number, err := strconv.ParseUint(string(digits), 10, 64)
	if err != nil {
		return fmt.Errorf("hash_ids has %.40s, and takes only whole numbers of 64 bits", text)
	}
	if *i = id(number); negative {
		*i = -*i
	}
	return nil
}

// ReadTrace reads Mooncake's format: a JSON object on each line, in the order of arrival, of which only hash_ids counts.
func ReadTrace(file io.Reader) (*Trace, error) {
	limited := &io.LimitedReader{R: file, N: MaxTraceBytes + 1}
	lines := bufio.NewScanner(asText(limited))
	lines.Buffer(nil, maxLineBytes)
	trace, numbers, line := &Trace{}, map[id]int32{}, 1
	for ; lines.Scan() && limited.N > 0; line++ {
		ids, err := parseLine(lines.Bytes())
		if err == nil && len(trace.Blocks)+len(ids) > maxBlocks {
			err = fmt.Errorf("the trace passes the limit of %d blocks; take a shorter period of the traffic", maxBlocks)
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", line, err)
		}
		for _, block := range ids {
			if _, known := numbers[block]; !known {
				numbers[block] = int32(len(numbers))
			}
			trace.Blocks = append(trace.Blocks, numbers[block])
		}
		if ids != nil {
			trace.Ends = append(trace.Ends, int32(len(trace.Blocks)))
		}
	}
	switch err := lines.Err(); {
	case limited.N == 0:
		return nil, ErrTooLarge
	case errors.Is(err, bufio.ErrTooLong):
		return nil, fmt.Errorf("line %d is longer than the limit of %d MiB; give each request a line of its own", line, maxLineBytes>>20)
	case err != nil:
		return nil, err
	case len(trace.Blocks) == 0:
		return nil, errors.New("it has no request with a block")
	}
	trace.Distinct = len(numbers)
	return trace, nil
}

func asText(file io.Reader) io.Reader {
	return transform.NewReader(file, unicode.BOMOverride(unicode.UTF8.NewDecoder()))
}

// parseLine returns nil for a blank line.
func parseLine(line []byte) ([]id, error) {
	// Files that were joined have a byte-order mark in the middle.
	if line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff"))); len(line) == 0 {
		return nil, nil
	}
	var request struct {
		IDs []id `json:"hash_ids"`
	}
	err := json.Unmarshal(line, &request)
	if _, syntax := errors.AsType[*json.SyntaxError](err); syntax || line[0] != '{' {
		return nil, fmt.Errorf("%.40q is not one whole JSON object; a trace is uncompressed text, with a request on each line", line)
	}
	if _, mistyped := errors.AsType[*json.UnmarshalTypeError](err); mistyped || err == nil && request.IDs == nil {
		return nil, errors.New("the request has no list hash_ids")
	}
	return request.IDs, err
}
