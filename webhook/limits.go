package webhook

import (
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// Limits on one object. A large Pod has some 500 objects and 3,000 values, its managed fields included, and
// the fullest status of a backend 5,000 and 30,000.
const (
	maxObjects = 20_000
	maxValues  = 100_000
	maxDepth   = 100

	// bytesAtOnce bounds the bodies under review. A larger one is reviewed beside small ones only.
	bytesAtOnce  = 384 << 10
	heaviestBody = 256 << 10
)

// checkSize refuses JSON that would take many times its own size once decoded. It allocates nothing.
func checkSize(raw []byte) error {
	var objects, values, depth, deepest int
	inString := false
	for i := 0; i < len(raw); i++ {
		switch c := raw[i]; {
		case inString && c == '\\':
			i++
		case c == '"':
			inString = !inString
		case inString:
		case c == '{', c == '[':
			objects, depth = objects+1, depth+1
			deepest = max(deepest, depth)
		case c == '}', c == ']':
			depth--
		case c == ',':
			values++
		}
	}
	if objects <= maxObjects && values <= maxValues && deepest <= maxDepth {
		return nil
	}
	return apierrors.NewRequestEntityTooLargeError(fmt.Sprintf(
		"it has %d objects and lists, %d values and %d levels, and kvcache-operator takes up to %d, %d and %d",
		objects, values, deepest, maxObjects, maxValues, maxDepth))
}

// weightOf is a request's share of bytesAtOnce. Its length is negative if it is not known.
func weightOf(contentLength int64) int64 {
	if contentLength < 0 {
		return heaviestBody
	}
	return min(contentLength, heaviestBody)
}
