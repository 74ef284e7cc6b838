package ledger

import (
	"math"

	"k8s.io/apimachinery/pkg/api/resource"
)

// bytesOf returns a size that the store accepts, even of a quantity that never met the webhook.
func bytesOf(size resource.Quantity) int64 {
	switch {
	case size.Sign() <= 0:
		return 1
	case size.CmpInt64(math.MaxInt64) >= 0:
		return math.MaxInt64
	default:
		return size.Value()
	}
}

// plus adds two sizes without overflow.
func plus(a, b int64) int64 { return a + min(b, math.MaxInt64-a) }
