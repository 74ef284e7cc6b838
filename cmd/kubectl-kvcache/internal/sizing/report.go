package sizing

import (
	"fmt"
	"math"
	"math/bits"
	"strings"
	"text/tabwriter"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

const (
	// enoughPercent of the best hit rate is where more memory stops paying.
	enoughPercent = 95
	chartWidth    = 40
	usualRows     = 10
	// MaxBlockBytes keeps the size of a whole trace within 63 bits.
	MaxBlockBytes = 1 << 37
)

// Report is what the size command shows.
type Report struct {
	Requests       int   `json:"requests"`
	Blocks         int   `json:"blocks"`
	DistinctBlocks int   `json:"distinctBlocks"`
	BlockSize      int64 `json:"blockSize"`
	BytesPerToken  int64 `json:"bytesPerToken"`
	// Best is a cache that evicts nothing, and Enough the smallest with 95% of its hits.
	Best   Size   `json:"best"`
	Enough Size   `json:"enough"`
	Sizes  []Size `json:"sizes"`
}

// Size is a domain's quota, with the share of prompt blocks that would hit.
type Size struct {
	Bytes   int64   `json:"bytes"`
	HitRate float64 `json:"hitRate"`
}

// NewReport has the given sizes in their order, or else the powers of two up to one that holds the whole trace.
func NewReport(trace *Trace, blockSize, bytesPerToken int64, sizes []int64) Report {
	curve, blockBytes := NewCurve(trace), blockSize*bytesPerToken
	at := func(bytes int64) Size { return Size{bytes, curve.HitRate(bytes / blockBytes)} }
	report := Report{
		Requests: len(trace.Ends), Blocks: len(trace.Blocks), DistinctBlocks: trace.Distinct, BlockSize: blockSize, BytesPerToken: bytesPerToken,
		Best: at(int64(trace.Distinct) * blockBytes), Enough: at(curve.Reaching(enoughPercent) * blockBytes),
	}
	if len(sizes) == 0 {
		largest := bits.Len64(uint64(report.Best.Bytes - 1))
		for power := max(largest-usualRows+1, bits.Len64(uint64(blockBytes-1))); power <= largest; power++ {
			sizes = append(sizes, 1<<power)
		}
	}
	for _, size := range sizes {
		report.Sizes = append(report.Sizes, at(size))
	}
	return report
}

// Draw returns a table, whose last column is a chart of the share of the best hit rate.
func (r Report) Draw() string {
	var out strings.Builder
	fmt.Fprintf(&out, "%d requests, with %d blocks of %d tokens at %s a token\n\n", r.Requests, r.Blocks, r.BlockSize, v1alpha1.SizeText(r.BytesPerToken))
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', tabwriter.AlignRight)
	_, _ = fmt.Fprintln(table, "QUOTA\tHIT RATE\t  OF THE BEST")
	for _, size := range r.Sizes {
		filled := 0
		if size.HitRate > 0 {
			filled = int(math.Round(size.HitRate / r.Best.HitRate * chartWidth))
		}
		_, _ = fmt.Fprintf(table, "%s\t%.1f%%\t  %s%s\n", v1alpha1.SizeText(size.Bytes), 100*size.HitRate, strings.Repeat("#", filled), strings.Repeat(".", chartWidth-filled))
	}
	_ = table.Flush() // A strings.Builder cannot fail.
	if r.Best.HitRate == 0 {
		return out.String() + "\nNo request starts as an earlier one did, so no amount of memory gives a hit.\n"
	}
	fmt.Fprintf(&out, "\nMore memory stops paying past %s, which gives %.1f%%. Keeping everything would take %s, and give %.1f%%.\n",
		v1alpha1.SizeText(r.Enough.Bytes), 100*r.Enough.HitRate, v1alpha1.SizeText(r.Best.Bytes), 100*r.Best.HitRate)
	return out.String() + "This holds from Mooncake 0.3.14. Before that, a domain that has filled its quota hits far less.\n"
}
