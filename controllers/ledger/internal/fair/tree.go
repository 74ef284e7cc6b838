package fair

import (
	"cmp"
	"math"
	"slices"
)

// node is the store, a pool, a namespace within a pool, or a claim.
type node struct {
	children []*node
	// claim is a leaf's index.
	claim int
	limit int64
	// has and wants are what the node's claims hold, and what they would take, in one round.
	has, wants int64
}

func newTree(claims []Claim) *node {
	root := &node{limit: math.MaxInt64}
	groups := map[[2]string]*node{}
	group := func(parent *node, key [2]string, limit int64) *node {
		if groups[key] == nil {
			groups[key] = &node{limit: limit}
			parent.children = append(parent.children, groups[key])
		}
		return groups[key]
	}
	for i, c := range claims {
		namespace := group(group(root, [2]string{c.Pool}, c.PoolTotal), [2]string{c.Pool, "/" + c.Namespace}, math.MaxInt64)
		namespace.children = append(namespace.children, &node{claim: i})
	}
	return root
}

// raise lifts the grants toward their targets, max-min fairly at each level, until they add up to budget. It lowers none.
func (n *node) raise(shares []Share, budget int64, target func(claim int) int64) {
	if len(n.children) > 0 {
		n.measure(shares, budget, target)
		n.fill(shares, n.wants)
	}
}

func (n *node) measure(shares []Share, budget int64, target func(int) int64) {
	if len(n.children) == 0 {
		n.has = shares[n.claim].Grant
		n.wants = max(n.has, min(target(n.claim), budget))
		return
	}
	n.has, n.wants = 0, 0
	for _, child := range n.children {
		child.measure(shares, budget, target)
		n.has, n.wants = n.has+child.has, min(n.wants+child.wants, n.limit, budget)
	}
	n.wants = max(n.wants, n.has)
}

// fill gives each child the same level, or what it has if that is more, or what it wants if that is less.
func (n *node) fill(shares []Share, amount int64) {
	if len(n.children) == 0 {
		shares[n.claim].Grant = amount
		return
	}
	at := func(child *node, level int64) int64 { return min(max(level, child.has), child.wants) }
	low, high := int64(0), slices.MaxFunc(n.children, func(a, b *node) int { return cmp.Compare(a.wants, b.wants) }).wants
	for low < high {
		level, left := high-(high-low)/2, amount
		for _, child := range n.children {
			left = max(left-at(child, level), -1)
		}
		if left >= 0 {
			low = level
		} else {
			high = level - 1
		}
	}
	for _, child := range n.children {
		child.fill(shares, at(child, low))
	}
}
