// Package fair divides a store's memory among its Bindings by guarantee and demand.
package fair

// Claim is one Binding. Sizes are in bytes.
type Claim struct {
	Pool, Namespace string
	// PoolTotal bounds the grants of all claims with this Pool.
	PoolTotal           int64
	Ceiling, Guaranteed int64
	Usage               int64
	// Pressed is true if its grant has lately made the store evict a key or refuse a put.
	Pressed bool
	// Grant is what it has now, or zero.
	Grant int64
}

// Share is what one claim gets.
type Share struct {
	// Grant is never zero, which would abort the master.
	Grant int64
	// Guaranteed is false if the claim's guarantee did not fit.
	Guaranteed bool
}

// startDivisor gives the part of the memory that lets idle Bindings start. It is all that they can cost the others.
const startDivisor = 50

// Divide returns a share for each claim. The claims come oldest first. The present grants stand if they
// are within every bound, and a new division would give nobody much more of what it needs.
func Divide(memory int64, claims []Claim) []Share {
	shares := guarantee(memory, claims)
	floors, root := grants(shares), newTree(claims)
	raise := func(budget int64, target func(Claim) int64) {
		root.raise(shares, budget, func(i int) int64 { return min(target(claims[i]), claims[i].Ceiling, memory) })
	}
	raise(min(sum(floors)+memory/startDivisor, memory), func(c Claim) int64 { return c.Ceiling })
	raise(memory, func(c Claim) int64 { return c.need(memory) })
	raise(memory, func(c Claim) int64 { return max(c.need(memory), c.Usage+c.Usage/4) })
	raise(memory, func(c Claim) int64 { return c.Ceiling })

	if withinBounds(memory, claims, floors) && !worthChanging(memory, claims, shares) {
		for i := range shares {
			shares[i].Grant = claims[i].Grant
		}
	}
	return shares
}

// need is the usage, or more for a domain at its grant. A small one gets a large first step.
func (c Claim) need(memory int64) int64 {
	if c.Pressed {
		return max(2*min(c.Usage, memory), memory/8)
	}
	return c.Usage
}

// guarantee gives each claim one byte, and then its whole guarantee if that fits.
func guarantee(memory int64, claims []Claim) []Share {
	shares, taken, takenInPool := make([]Share, len(claims)), int64(len(claims)), map[string]int64{}
	for _, c := range claims {
		takenInPool[c.Pool]++
	}
	for i, c := range claims {
		more := max(min(c.Guaranteed, c.Ceiling)-1, 0)
		fits := more <= memory-taken && more <= c.PoolTotal-takenInPool[c.Pool]
		shares[i] = Share{Grant: 1, Guaranteed: more == 0 || fits}
		if shares[i].Guaranteed {
			shares[i].Grant, taken = 1+more, taken+more
			takenInPool[c.Pool] += more
		}
	}
	return shares
}

func withinBounds(memory int64, claims []Claim, floors []int64) bool {
	takenInPool := map[string]int64{}
	for i, c := range claims {
		if c.Grant < floors[i] || c.Grant > min(c.Ceiling, memory, c.PoolTotal-takenInPool[c.Pool]) {
			return false
		}
		memory -= c.Grant
		takenInPool[c.Pool] += c.Grant
	}
	return true
}

// worthChanging is true if memory lies ungranted, or if a claim would get a sixteenth more of what it
// can use soon. Memory that nobody needs stays where it is.
func worthChanging(memory int64, claims []Claim, shares []Share) bool {
	var present int64
	for i, c := range claims {
		present += c.Grant
		if useful := min(shares[i].Grant, max(c.need(memory), c.Usage+c.Usage/8)); c.Grant < useful-useful/16 {
			return true
		}
	}
	total := sum(grants(shares))
	return present < total-total/256
}

func grants(shares []Share) []int64 {
	all := make([]int64, len(shares))
	for i, share := range shares {
		all[i] = share.Grant
	}
	return all
}

func sum(sizes []int64) (total int64) {
	for _, size := range sizes {
		total += size
	}
	return total
}
