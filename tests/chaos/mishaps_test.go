//go:build chaos

package chaos

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/tests/e2e/harness"
)

// stopLeader freezes the master. A supervisor replaces it; under the other election it is let go on.
func (r *round) stopLeader() string {
	r.excuseWhoeverServes()
	if err := r.env.SignalMaster(r.serving, "STOP"); err != nil && r.faults == 0 {
		r.t.Fatal(err)
	} else if err != nil {
		return r.serving.Name + " had no master"
	}
	if r.mode == v1alpha1.ElectionSupervisor && r.faults == 0 {
		r.backend.WaitServing(r.t, r.serving)
		return r.serving.Name + ", until it was replaced"
	}
	period := time.Duration(2+r.dice.IntN(10)) * time.Second
	time.Sleep(period)
	_ = r.env.SignalMaster(r.serving, "CONT") // It may have been killed by now.
	return fmt.Sprintf("%s for %s", r.serving.Name, period)
}

func (r *round) stopMember() string { return r.signal(pick(r.dice, r.members), "STOP") }

// stripFinalizer removes a Binding by force and brings it back.
func (r *round) stripFinalizer() string {
	binding := pick(r.dice, r.bindings)
	r.requireKeysKept(binding.Lose(r.t))
	return "of " + binding.Domain
}

// restore loses the backend, its pool and its Bindings, and brings them back in any order.
func (r *round) restore() string {
	returns := []func(){r.backend.Lose(r.t), r.bindings[0].Pool.Lose(r.t)}
	for _, binding := range r.bindings {
		returns = append(returns, binding.Lose(r.t))
	}
	order := r.dice.Perm(len(returns))
	r.requireKeysKept(func() {
		for _, i := range order {
			time.Sleep(time.Duration(r.dice.IntN(3)) * time.Second)
			returns[i]()
		}
	})
	return fmt.Sprint("in the order ", order)
}

// requireKeysKept checks the keys only if no other fault has given cause to lose them.
func (r *round) requireKeysKept(bringBack func()) {
	keys := harness.Keys{Prefix: harness.UniqueName("kept"), Count: 10, Bytes: 4096}
	alone := r.faults == 0 && !slices.Contains(slices.Collect(maps.Values(r.excused)), true)
	for _, client := range r.clients {
		if alone {
			client.Fill(r.t, keys)
		}
	}
	bringBack()
	for i, client := range r.clients {
		if r.bindings[i].WaitReady(r.t); alone {
			client.RequireKeys(r.t, keys)
		}
	}
}
