package leader

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/leadership"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/workloads"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
	"github.com/kvcache-operator/kvcache-operator/render/running"
)

// recoverRecord stores the record of a Deployment that has none, before anything is decided from it.
func (h *handler) recoverRecord(ctx context.Context, o leadership.Observation) (leadership.Observation, error) {
	current := o.Running.Current
	if o.Deployment == nil || !current.Recovered || h.Keeper.Has(o.Backend, current.Stamp) {
		return o, nil
	}
	record, err := workloads.Explain(h.Config, o.Backend.Name, leaderrender.InputsOf(h.Config, o.Backend), current,
		func(trial *leaderrender.Record) (*corev1.PodTemplateSpec, error) {
			previewed, err := h.Children.Deployments.Preview(ctx, leaderrender.Deployment(h.Config, o.Backend, trial))
			if err != nil {
				return nil, err
			}
			return &previewed.Spec.Template, nil
		})
	if err == nil {
		_, err = h.Keeper.Save(ctx, o.Backend, running.Stored{Leader: record})
	}
	return h.Cached(o.Backend), err
}

// keepRecords keeps those of what runs, and of what is about to.
func (h *handler) keepRecords(ctx context.Context, o leadership.Observation, p leadership.Plan) error {
	var records []running.Stored
	for _, record := range o.Running.Records {
		records = append(records, running.Stored{Leader: record})
	}
	if !p.Hold.Active() || h.Keeper.Has(o.Backend, p.Record.Stamp) {
		records = append(records, running.Stored{Leader: p.Record})
	}
	return h.Keeper.Keep(ctx, o.Backend, base.ComponentLeaderRecord, records)
}

// tryReplacements fails if an edit would replace a working leader, and then have its Pods or a group's refused.
func (h *handler) tryReplacements(ctx context.Context, o leadership.Observation, p leadership.Plan) error {
	runs := func(record *leaderrender.Record) bool { return record.Stamp == p.Record.Stamp }
	if o.Deployment == nil || slices.ContainsFunc(o.Running.Records, runs) || o.Broken(h.Clock.Now()) {
		return nil
	}
	err := h.Keeper.TryLeader(ctx, p.Desired)
	backend := o.Backend.Defaulted()
	store := h.Caches.Running(backend)
	for _, spec := range backend.Groups() {
		group := store.Group(spec.Name)
		if wanted := group.Wanted(h.Config, backend, &spec); err == nil && (group.Set == nil || wanted.Stamp != group.Current.Stamp) {
			err = h.Keeper.TryMembers(ctx, memberrender.DaemonSet(h.Config, backend, &spec, wanted))
		}
	}
	return err
}
