package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/kvcache-operator/kvcache-operator/controllers/store/mooncake"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

const (
	// flushTimeout outlasts the 10 s for which a key that was read cannot be removed.
	flushTimeout    = 30 * time.Second
	flushRetry      = 2 * time.Second
	maxFlushRequest = 128
)

// flushRequest returns the Binding's request if its status has yet to answer it.
func (c *claim) flushRequest() string {
	request, answered := c.binding.Annotations[v1alpha1.AnnotationFlush], c.binding.Status.Flush
	valid := strings.HasPrefix(request, string(c.binding.UID)+"/") && len(request) <= maxFlushRequest
	done := answered != nil && answered.Request == request
	if !valid || done {
		return ""
	}
	return request
}

// flushing is the progress of one request. outcome is nil until there is one to report.
type flushing struct {
	began, next time.Time
	outcome     *v1alpha1.FlushStatus
}

// flush empties the domains whose Bindings ask for it.
func (p *pass) flush(ctx context.Context) error {
	open := map[string]*flushing{}
	var errs []error
	for _, c := range p.plan.claims {
		request := c.flushRequest()
		if request == "" || p.observation.backend == nil || !p.observation.polled {
			continue
		}
		f := cmp.Or(p.pacing.flushes[request], &flushing{began: p.now()})
		if open[request] = f; f.outcome == nil && !p.now().Before(f.next) {
			emptied, message, err := p.tryFlush(ctx, &c, p.now().Sub(f.began) > flushTimeout)
			if f.next, errs = p.now().Add(flushRetry), append(errs, err); message != "" {
				f.outcome = &v1alpha1.FlushStatus{Request: request, Emptied: emptied, Message: message}
			}
		}
		if f.outcome == nil {
			p.requeueAt(f.next)
		}
	}
	p.pacing.flushes = open
	return errors.Join(errs...)
}

// tryFlush returns no message if it should be tried again. It spares the keys that are being read: their
// memory would go to other keys in the middle of a read, and the reader would get those keys' bytes.
func (p *pass) tryFlush(ctx context.Context, c *claim, lastTry bool) (emptied bool, message string, _ error) {
	o, tenant := p.observation, c.tenant()
	listing, _ := o.listing()
	if refusal := cmp.Or(v1alpha1.FlushRefusal(o.backend, o.disks), c.flushRefusal()); refusal != "" {
		return false, refusal, nil
	}
	if !listing[tenant].Registered {
		return false, ifLast(lastTry, fmt.Sprintf("No leader of KVCacheBackend %q lists the domain, so nothing was removed. Try again once the Binding is Ready.", o.backend.Name)), nil
	}
	safe, _, err := p.cluster.confirmPurge(ctx, o.backend)
	if safe && err == nil {
		err = p.cluster.confirmLeader(ctx, o.backend, o.store.Leader)
	}
	if safe && err == nil {
		// This proves, a moment before, that the master keeps tenants apart.
		if err = p.admin.SetQuota(ctx, o.store.Leader.Address, tenant, listing[tenant].RequestedBytes); err == nil {
			err = p.admin.RemoveUnread(ctx, o.store.Leader.Address, tenant)
		}
	}
	switch {
	case errors.Is(err, mooncake.ErrUnsupported):
		return false, "This release of Mooncake cannot empty one domain. The backend's administrator can upgrade it to 0.3.12.post1 or later.", nil
	case err != nil || !safe:
		return false, ifLast(lastTry, "The store could not be emptied safely just now. Try again."), err
	}
	p.cluster.relist(ctx)
	p.refresh()
	if after, listed := p.observation.listing(); listed && after[tenant].UsedBytes == 0 {
		p.cluster.announce(o.backend, eventDomainFlushed, fmt.Sprintf("Emptied domain %s, as Binding %s/%s asked", tenant, c.binding.Namespace, c.binding.Name))
		return true, fmt.Sprintf("Domain %q is empty.", tenant), nil
	}
	return false, ifLast(lastTry, fmt.Sprintf(
		"Domain %q still holds the keys that engines keep reading or writing; all others were removed. Stop those engines and flush again, "+
			"or give the new weights a %s of their own.", tenant, v1alpha1.AnnotationModelRevision)), nil
}

func (c *claim) flushRefusal() string {
	if !c.live() {
		return "The Binding does not hold its domain, so nothing was removed. Its DomainExclusive condition says why."
	}
	return ""
}

func ifLast(lastTry bool, message string) string {
	if lastTry {
		return message
	}
	return ""
}

// flushStatus is the answer to the last request that has one.
func (p *pass) flushStatus(c *claim) *v1alpha1.FlushStatus {
	if f := p.pacing.flushes[c.flushRequest()]; f != nil && f.outcome != nil {
		return f.outcome
	}
	return c.binding.Status.Flush
}
