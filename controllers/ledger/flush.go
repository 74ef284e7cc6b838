package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kvcache-operator/kvcache-operator/controllers/store/mooncake"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/tenants"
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
	removed     int64
	// replaces is the tenant that is to give way to a new one, and why says for what reason.
	replaces, why string
}

func (m *pacing) renewals() sets.Set[string] {
	renewals := sets.New[string]()
	for _, f := range m.flushes {
		if f.replaces != "" && f.outcome == nil {
			renewals.Insert(f.replaces)
		}
	}
	return renewals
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
			emptied, message, err := p.tryFlush(ctx, &c, f)
			if f.next, errs = p.now().Add(flushRetry), append(errs, err); message != "" {
				f.outcome = &v1alpha1.FlushStatus{Request: request, Emptied: emptied, Message: message}
			}
		}
		if f.outcome == nil {
			p.requeueAt(f.next)
		}
	}
	if p.pacing.flushes = open; len(p.pacing.renewals()) > 0 {
		p.refresh()
		errs = append(errs, p.writeRecord(ctx))
	}
	return errors.Join(errs...)
}

// tryFlush returns no message if it should be tried again. Where it cannot remove the keys, it leaves them behind with their tenant.
func (p *pass) tryFlush(ctx context.Context, c *claim, f *flushing) (emptied bool, message string, _ error) {
	o, lastTry := p.observation, p.now().Sub(f.began) > flushTimeout
	obstacle := v1alpha1.FlushRefusal(o.backend, o.disks)
	switch {
	case !c.live():
		return false, "The Binding does not hold its domain, so nothing was removed. Its DomainExclusive condition says why.", nil
	case o.oneKeySpace():
		return false, "The backend has no tenant ledger, so it cannot tell one domain's keys from another's." + reviseInstead, nil
	case f.replaces != "" && c.tenant != f.replaces:
		return true, renewed(c, f.why), nil
	case f.replaces != "" || c.tenant == "":
		return false, ifLast(p.now().Sub(f.began) > 2*flushTimeout, "The domain's new tenant could not be put on record. The backend's Events and status.ledger say why."), nil
	case obstacle != "" || strings.HasSuffix(c.flushRequest(), v1alpha1.FlushNewTenant):
		return false, f.renew(c, obstacle), nil
	}
	listing, _ := o.listing()
	if !listing[c.tenant].Registered {
		return false, ifLast(lastTry, "No leader lists the domain, so nothing was removed. Try again once the Binding is Ready."), nil
	}
	// The keys that are being read stay. Their memory would go to other keys in the middle of a read, and the reader would get those keys' bytes.
	removed, done, err := p.empty(ctx, c.tenant, listing[c.tenant].RequestedBytes, p.admin.RemoveUnread)
	f.removed += removed
	p.cluster.relist(ctx)
	p.refresh()
	listing, listed := p.observation.listing()
	left := listing[c.tenant].UsedBytes
	switch {
	case errors.Is(err, mooncake.ErrUnsupported):
		return false, f.renew(c, "This release of Mooncake cannot empty one tenant."), nil
	case !done || !listed:
		return false, ifLast(lastTry, "The store could not be emptied safely just now. Try again."), err
	case left == 0:
		p.cluster.announce(o.backend, eventDomainFlushed, fmt.Sprintf("Emptied domain %s of %d keys, as Binding %s/%s asked", c.name(), f.removed, c.binding.Namespace, c.binding.Name))
		return true, fmt.Sprintf("Domain %q is empty.", c.name()), nil
	case lastTry && len(c.users) == 0 && !tenants.Guessable(c.tenant):
		return false, f.renew(c, fmt.Sprintf("No Pod uses it, and %s could not be removed. %s", v1alpha1.SizeText(left), unfinishedWrites)), nil
	}
	return false, ifLast(lastTry, fmt.Sprintf("Domain %q still holds %s; all else was removed. Those are keys that clients keep reading, or unfinished writes. %s "+
		"Flush again later, or with --new-tenant.", c.name(), v1alpha1.SizeText(left), unfinishedWrites)), nil
}

const (
	reviseInstead    = " Give the new weights a " + v1alpha1.AnnotationModelRevision + " of their own instead."
	unfinishedWrites = "An unfinished write, as of a client that was killed, cannot be read, and keeps its memory for up to 20 minutes."
)

// renew asks for a new tenant, or says why there can be none.
func (f *flushing) renew(c *claim, why string) (refusal string) {
	if c.tenant == v1alpha1.DefaultDomainName {
		return strings.TrimSpace(why + " The domain default can have no other tenant." + reviseInstead)
	}
	f.replaces, f.why = c.tenant, why
	return ""
}

func renewed(c *claim, why string) string {
	message := strings.TrimSpace(fmt.Sprintf("Domain %q has a new, empty tenant. %s", c.name(), why))
	if len(c.users) > 0 {
		message += fmt.Sprintf(" Replace %s, which can store nothing until then, and can read what is left of the old keys.", someOf(c.users, len(c.users), "Pod"))
	}
	return message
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
