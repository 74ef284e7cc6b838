package ledger

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/render/tenants"
)

// writeRecord saves the next record if it differs from the saved one, and plans again from it.
func (p *pass) writeRecord(ctx context.Context) error {
	if o := p.observation; o.backend == nil {
		return nil
	} else if o.external() && slices.ContainsFunc(p.plan.claims, func(c claim) bool { return c.wants != "" }) {
		// A last look, to see that nobody else has made the tenant.
		p.cluster.relist(ctx)
		p.refresh()
	}
	o := p.observation
	if o.backend == nil {
		return nil
	}
	record, last := p.plan.next.savedRecord, ptr.Deref(o.saved, savedRecord{})
	worthSaving := o.saved != nil || o.found || len(record.Tenants) > 0 || record.Sole != ""
	if retries := p.pacing.unsaved && !p.refused; !worthSaving || last.equal(record) && !retries {
		p.pacing.last = o.saved
		return nil
	}
	if p.plan.next.releases {
		if err := p.cluster.confirmBackend(ctx, o.backend); err != nil {
			return err
		}
	}
	if last.Backend != record.Backend || !equality.Semantic.DeepEqual(last.shown(), record.shown()) {
		record.Serial = max(last.Serial, o.backend.Status.LedgerSerial) + 1
	}
	err := errRecordRefused
	if !p.refused {
		err = p.cluster.saveRecord(ctx, o.backend, record)
	}
	// Engines matter more than a record that is refused, so they get their quotas without it.
	if p.refused = errors.Is(err, errRecordRefused); p.refused {
		p.requeueAt(p.now().Add(time.Minute))
	} else if err != nil {
		return err
	}
	p.pacing.last, p.pacing.unsaved = &record, p.refused
	p.announceRecord()
	p.refresh()
	return nil
}

// showRecord writes the ledger's share of the backend's status.
func (p *pass) showRecord(ctx context.Context) error {
	o := p.observation
	if o.backend == nil {
		return nil
	}
	status := v1alpha1.BackendStatus{OneKeySpace: o.oneKeySpace() || o.mode() == ledgerUnknown && o.backend.Status.OneKeySpace}
	if saved := o.saved; saved != nil {
		status.Ledger, status.LedgerSerial, status.LedgerSaved = base.NilIfEmpty(new(saved.shown())), saved.Serial, !p.pacing.unsaved
	}
	for _, pool := range o.pools[:min(len(o.pools), v1alpha1.MaxUsedBy)] {
		status.UsedBy = append(status.UsedBy, v1alpha1.Reference{Kind: v1alpha1.KindPool, Name: pool.Name})
	}
	return p.cluster.writeBackend(ctx, o.backend, status)
}

func (p *pass) announceRecord() {
	o, waiting := p.observation, 0
	for tenant, e := range p.plan.next.Tenants {
		if e.State == kept {
			waiting++
		} else if e.State == retired && o.ledger.Tenants[tenant].State != retired {
			p.cluster.announce(o.backend, eventDomainRetired, "Tenant "+tenants.Public(tenant)+" stays registered at one byte, since its keys cannot be removed safely")
		}
	}
	if waiting > 0 && o.found {
		p.cluster.announce(o.backend, eventDomainsKept, fmt.Sprintf(
			"Adopted a store in which %d domains have no Binding; status.ledger.kept lists them, and they keep their keys until theirs return", waiting))
	}
}
