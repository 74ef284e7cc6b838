package sizing

import "slices"

// Curve gives the share of blocks that hit, for each size of a cache that evicts the least recently used.
// An engine can use only a prompt's leading run of hits, so only that counts.
type Curve struct {
	// hits has, for each number of blocks, the hits of a cache that holds so many.
	hits   []int32
	blocks int
}

// NewCurve needs one pass. A block hits in any cache that has room for the distinct blocks used since its own last use.
func NewCurve(trace *Trace) Curve {
	hits, lastUse := make([]int32, trace.Distinct+1), make([]int32, trace.Distinct)
	latest := make(counter, len(trace.Blocks)+1)
	var now, seen int32
	for _, end := range trace.Ends {
		// needed is the smallest cache in which the request has hit so far.
		for needed, missed := int32(0), false; now < end; {
			block := trace.Blocks[now]
			now++
			if before := lastUse[block]; before == 0 {
				seen, missed = seen+1, true
			} else {
				if needed = max(needed, seen-latest.upTo(before)+1); !missed {
					hits[needed]++
				}
				latest.add(before, -1)
			}
			lastUse[block] = now
			latest.add(now, 1)
		}
	}
	for size := 1; size < len(hits); size++ {
		hits[size] += hits[size-1]
	}
	return Curve{hits, len(trace.Blocks)}
}

// HitRate is that of a cache with room for so many blocks.
func (c Curve) HitRate(blocks int64) float64 {
	return float64(c.hits[min(blocks, int64(len(c.hits)-1))]) / float64(c.blocks)
}

// Reaching returns the fewest blocks that give a percentage of the hits of a cache without a limit.
func (c Curve) Reaching(percent int64) int64 {
	wanted := (int64(c.hits[len(c.hits)-1])*percent + 99) / 100
	blocks, _ := slices.BinarySearch(c.hits, int32(wanted))
	return int64(blocks)
}

// counter is a Fenwick tree over the times from 1.
type counter []int32

func (c counter) add(at, change int32) {
	for ; int(at) < len(c); at += at & -at {
		c[at] += change
	}
}

func (c counter) upTo(at int32) (sum int32) {
	for ; at > 0; at -= at & -at {
		sum += c[at]
	}
	return sum
}
