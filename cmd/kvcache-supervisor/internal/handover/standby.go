package handover

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/snapshot"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

const (
	announcePeriod = 250 * time.Millisecond
	rehearsalRetry = 15 * time.Second
)

// rehearsals is the state of a standby's attempts to restore the leader's snapshot.
type rehearsals struct {
	problem *problem
	retry   time.Time
}

// StandBy keeps telling the leader that this replica is there, until ctx ends.
func (k *Keeper) StandBy(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		k.withdrawIfOvertaken()
		leader := k.record.Seen().Address
		if leader == "" || leader == k.Address {
			return
		}
		switch unable := k.unable.Load(); {
		case time.Now().Before(k.rehearsals.retry):
		case unable != nil:
			k.rehearsals = rehearsals{&problem{v1alpha1.ReasonSuccessorUnable, "a standby cannot take the cache over: " + unable.Message}, time.Now().Add(rehearsalRetry)}
			k.announce(ctx, leader)
			k.proveAgain(ctx)
		case !k.rehearsed.Load():
			k.rehearse(ctx, leader)
		}
		k.announce(ctx, leader)
	}, announcePeriod)
}

func (k *Keeper) announce(ctx context.Context, leader string) {
	body, _ := json.Marshal(announcement{k.rehearsals.problem}) // It holds only text.
	_ = ask(ctx, leader, pathStandby, body, silenceLimit, nil)
}

func (k *Keeper) proveAgain(ctx context.Context) {
	if k.proofTimedOut && k.prove(ctx) == nil {
		k.Log.Info("The trial hand-over has passed after all")
		k.rehearsals = rehearsals{}
		k.unable.Store(nil)
	}
}

// Fit reports whether a rollout may retire the leader in this replica's favour. It may if this one can take the
// index, if the leader has none to give, or if the operator says to go on without it.
func (k *Keeper) Fit() bool {
	if k.unable.Load() == nil && k.rehearsed.Load() || k.record.Seen().Address == "" || k.record.Annotation(v1alpha1.AnnotationNoSuccessor) != "" {
		return true
	}
	var leader metav1.Condition
	_ = json.Unmarshal([]byte(k.record.Annotation(v1alpha1.AnnotationHandoverReady)), &leader) // Without a report it counts as able.
	return leader.Reason == v1alpha1.ReasonImageUnsupported || leader.Reason == v1alpha1.ReasonPtraceForbidden
}

// withdrawIfOvertaken drops the last term's snapshot once another master may have served.
func (k *Keeper) withdrawIfOvertaken() {
	o, seen := k.offer.Load(), k.record.Seen()
	if o == nil || !closed(o.settled) || !k.record.HasLooked() || seen.ID == o.term.ID {
		return
	}
	if mayHaveServed := seen.ID == "" || k.record.Annotation(v1alpha1.AnnotationHandover) != ""; mayHaveServed {
		o.withdraw()
	}
}

// rehearse tries this replica's image and flags on the leader's index while the leader still serves.
func (k *Keeper) rehearse(ctx context.Context, leader string) {
	dir := snapshot.Dir(filepath.Join(k.Dir, "rehearsal"))
	defer func() { _ = os.RemoveAll(string(dir)) }()
	limited, cancel := context.WithTimeout(ctx, transferLimit)
	defer cancel()
	err := ask(limited, leader, pathRehearsal+"?template="+url.QueryEscape(k.Template), nil, transferLimit, func(m manifest, archive io.Reader) error {
		if m.Settings.Log != k.settings.Log {
			return &problem{v1alpha1.ReasonSuccessorUnable, errOtherMethod.Message}
		}
		if m.Settings != k.settings {
			return errNothing
		}
		if err := m.unpack(archive, dir); err != nil {
			return err
		}
		if err := k.method.try(limited, dir, m.Keys); err != nil {
			return explain(err, reasonRestoreFailed, "a standby of the new template failed to restore a trial snapshot")
		}
		k.Log.Info("Restored a trial snapshot of the leader", "keys", m.Keys)
		return nil
	})
	r := &k.rehearsals
	switch {
	case ctx.Err() != nil, errors.Is(err, errPending):
		return
	case err == nil, errors.Is(err, errNothing):
		r.problem = nil
		k.rehearsed.Store(true)
		return
	}
	// A leader that cannot be reached has often just gone, and its successor should not be kept waiting.
	pause := time.Second
	if p, answered := errors.AsType[*problem](err); answered {
		r.problem, pause = p, rehearsalRetry
	}
	r.retry = time.Now().Add(pause)
	k.Log.Warn("The trial hand-over failed", "err", err)
}
