package controlplane

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"sync/atomic"
)

// Network is a /16 of the loopback range that no other test run on this machine uses, so
// that every server can have its usual port.
type Network struct {
	block int
	claim net.Listener
	taken atomic.Uint32
}

// claimNetwork holds a block by listening on its first address.
func claimNetwork() (*Network, error) {
	for _, offset := range rand.Perm(64) {
		block := 128 + offset
		if claim, err := net.Listen("tcp", fmt.Sprintf("127.%d.0.1:21999", block)); err == nil {
			return &Network{block: block, claim: claim}, nil
		}
	}
	return nil, errors.New("cannot listen on any address from 127.128.0.1 to 127.191.0.1: the tests need Linux's whole loopback range")
}

// NextIP returns an address that it has not returned before.
func (n *Network) NextIP() string {
	i := n.taken.Add(1)
	return fmt.Sprintf("127.%d.%d.%d", n.block, 1+i/250, 1+i%250)
}
