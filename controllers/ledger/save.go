package ledger

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

// writeRecord saves the plan's record if it differs from the saved one.
func (p *pass) writeRecord(ctx context.Context) error {
	o := p.observation
	if o.backend == nil {
		return nil
	}
	ledger := p.plan.record()
	record := savedRecord{Backend: o.backend.UID, Store: storeOf(o.backend), Ledger: ptr.Deref(ledger, v1alpha1.LedgerStatus{}), Owners: p.plan.owners}
	last := ptr.Deref(o.saved, savedRecord{})
	worthSaving := o.saved != nil || o.found || ledger != nil || len(record.Owners) > 0
	retries := p.pacing.unsaved != nil && !p.refused
	if !worthSaving || last.equal(record) && !retries {
		return nil
	}
	if record.Serial = last.Serial; last.Backend != record.Backend || !equality.Semantic.DeepEqual(last.Ledger, record.Ledger) {
		record.Serial = max(last.Serial, o.backend.Status.LedgerSerial) + 1
	}
	err := errRecordRefused
	if !p.refused {
		err = p.cluster.saveRecord(ctx, o.backend, record)
	}
	switch p.refused = errors.Is(err, errRecordRefused); {
	case p.refused:
		// Engines matter more than the record, so they get their quotas without it.
		p.pacing.unsaved = &record
		p.requeueAt(p.now().Add(time.Minute))
	case err != nil:
		return err
	default:
		p.pacing.unsaved = nil
	}
	p.announceRecord()
	o.saved, o.ledger, o.found = &record, record, false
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
		status.Ledger, status.LedgerSerial, status.LedgerSaved = base.NilIfEmpty(&saved.Ledger), saved.Serial, p.pacing.unsaved == nil
	}
	for _, pool := range o.pools[:min(len(o.pools), v1alpha1.MaxUsedBy)] {
		status.UsedBy = append(status.UsedBy, v1alpha1.Reference{Kind: v1alpha1.KindPool, Name: pool.Name})
	}
	return p.cluster.writeBackend(ctx, o.backend, status)
}

func (p *pass) announceRecord() {
	backend, retired := p.observation.backend, byName(p.observation.record().Retired)
	for tenant := range p.plan.retired {
		if _, known := retired[tenant]; !known {
			p.cluster.announce(backend, eventDomainRetired, "Domain "+tenant+" stays registered at one byte, since its keys cannot be removed safely")
		}
	}
	if count := len(p.plan.kept); count > 0 && p.observation.found {
		p.cluster.announce(backend, eventDomainsKept, fmt.Sprintf(
			"Adopted a store in which %d domains have no Binding; status.ledger.kept lists them, and they keep their keys until theirs return", count))
	}
}
