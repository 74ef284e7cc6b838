package kubelet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
)

func (p *process) identity() string { return base.HostPort(p.ip, base.RPCPort) }

// leaseName is empty for a master that serves without an election.
func (p *process) leaseName() string {
	own, _ := p.flag("-ha_backend_connstring")
	supervised, _ := p.flag("--lease")
	_, name := path.Split(cmp.Or(own, supervised))
	return name
}

func (g *group) serving() []*process {
	return slices.DeleteFunc(g.sorted(), func(p *process) bool { return p.master == nil || p.hangs || !p.master.Serving() })
}

// elect makes each master serve or stand by. Like Mooncake's, none releases the Lease when it ends.
func (k *Kubelet) elect(ctx context.Context, key string, g *group) error {
	defer func() { g.mostServing = max(g.mostServing, len(g.serving())) }()
	var candidates []*process
	var faults []error
	for _, p := range g.sorted() {
		switch {
		case p.master == nil || p.hangs:
		case p.fault.NotReady:
			p.standBy("")
		case p.leaseName() == "":
			faults = append(faults, p.serve(""))
		default:
			candidates = append(candidates, p)
		}
	}
	if len(candidates) == 0 {
		return errors.Join(faults...)
	}
	k.leaseGroups.Store(candidates[0].leaseName(), key)
	k.queue.AddAfter(key, k.options.LeaseDuration/10)
	if err := k.campaign(ctx, g, candidates); err != nil {
		return err
	}
	holder := ptr.Deref(g.lease.Spec.HolderIdentity, "")
	for _, p := range candidates {
		if p.identity() == holder {
			faults = append(faults, p.serve(holder))
		} else {
			p.standBy(holder)
		}
	}
	return errors.Join(faults...)
}

func (p *process) serve(identity string) error {
	if p.master.Serving() {
		return nil
	}
	p.follows = identity
	return p.master.Promote(identity)
}

func (p *process) standBy(holder string) {
	if p.master.Serving() || p.follows != holder {
		p.follows = holder
		p.master.Standby(holder)
	}
}

// campaign renews the Lease for its holder, or takes a free one, and leaves the outcome in g.lease.
func (k *Kubelet) campaign(ctx context.Context, g *group, candidates []*process) error {
	namespace, name := candidates[0].pod.Namespace, candidates[0].leaseName()
	lease, err := k.readLease(ctx, g, namespace, name)
	if err != nil {
		return err
	}
	now, spec := metav1.NowMicro(), &lease.Spec
	holder, age := ptr.Deref(spec.HolderIdentity, ""), now.Sub(ptr.Deref(spec.RenewTime, metav1.MicroTime{}).Time)
	switch {
	case slices.ContainsFunc(candidates, func(p *process) bool { return p.identity() == holder }):
		if age < k.options.LeaseDuration/11 {
			return nil
		}
	// A real standby waits for the Lease to expire, and then for one more duration.
	case holder != "" && age < 2*time.Duration(ptr.Deref(spec.LeaseDurationSeconds, 0))*time.Second:
		return nil
	default:
		winner := candidates[max(0, slices.IndexFunc(candidates, func(p *process) bool { return p.master.Serving() }))]
		spec.HolderIdentity, spec.AcquireTime = new(winner.identity()), &now
		spec.LeaseTransitions = new(ptr.Deref(spec.LeaseTransitions, -1) + 1)
		if leaderrender.KeepsCache(winner.pod.Labels) {
			metav1.SetMetaDataAnnotation(&lease.ObjectMeta, v1alpha1.AnnotationHandover,
				fmt.Sprintf(`{"time":%q,"kept":false,"reason":"Simulated"}`, now.UTC().Format(time.RFC3339)))
		}
	}
	spec.RenewTime, spec.LeaseDurationSeconds = &now, new(int32(k.options.LeaseDuration/time.Second))
	if leases := k.client.CoordinationV1().Leases(namespace); lease.ResourceVersion == "" {
		lease, err = leases.Create(ctx, lease, metav1.CreateOptions{})
	} else {
		lease, err = leases.Update(ctx, lease, metav1.UpdateOptions{})
	}
	if err == nil {
		g.lease = lease
	}
	return err
}

// readLease returns a copy to edit. For a missing Lease that is a new one, with the record that a
// serving master remembers.
func (k *Kubelet) readLease(ctx context.Context, g *group, namespace, name string) (*coordinationv1.Lease, error) {
	lease, err := k.leases.Leases(namespace).Get(name)
	if err != nil || g.lease == nil || lease.ResourceVersion != g.lease.ResourceVersion {
		lease, err = k.client.CoordinationV1().Leases(namespace).Get(ctx, name, metav1.GetOptions{})
	}
	if apierrors.IsNotFound(err) {
		lease = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
		if g.lease != nil && len(g.serving()) > 0 {
			lease.Spec = *g.lease.Spec.DeepCopy()
			lease.Spec.RenewTime = nil
		}
		return lease, nil
	}
	if err != nil {
		return nil, err
	}
	g.lease = lease
	return lease.DeepCopy(), nil
}
