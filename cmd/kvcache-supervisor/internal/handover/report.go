package handover

import (
	"cmp"
	"encoding/json"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// problemShelfLife is how long a standby's problem is reported after it last told of it. It says nothing during a rehearsal.
const problemShelfLife = 30 * time.Second

// report is what the leader has heard from its standbys, and what it tells the operator through the Lease.
type report struct {
	mu sync.Mutex
	// outcome is nil until this term's master has started.
	outcome *v1alpha1.HandoverStatus
	// fit is when a standby with no problem last announced itself, and troubled when one with a problem did.
	fit, troubled time.Time
	problem       *problem
}

func (r *report) heard(a announcement) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if a.Problem == nil {
		r.fit = time.Now()
	} else {
		r.troubled, r.problem = time.Now(), a.Problem
	}
}

func (r *report) successorSince(when time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.fit.After(when)
}

func (r *report) started(got received, how began) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.outcome = &v1alpha1.HandoverStatus{Time: metav1.Now(), Kept: how.refused == nil}
	if p := how.refused; p != nil {
		r.outcome.Reason, r.outcome.Message = p.Reason, p.Message
		return
	}
	r.outcome.Keys, r.outcome.Duration = how.keys, &metav1.Duration{Duration: time.Since(got.fenced).Round(time.Millisecond)}
	r.outcome.Message = got.Cause
	if !how.writesAt.IsZero() {
		// It is written in whole seconds.
		r.outcome.WritesWaitUntil = &metav1.Time{Time: how.writesAt.Add(time.Second)}
	}
}

// readiness needs the report's lock.
func (k *Keeper) readiness() metav1.Condition {
	var p *problem
	if current := k.serving.Load(); current != nil {
		p = (*current).trouble()
	}
	if time.Since(k.report.troubled) < problemShelfLife {
		p = cmp.Or(k.report.problem, p)
	}
	switch unable := k.unable.Load(); {
	case unable != nil:
		return metav1.Condition{Status: metav1.ConditionFalse, Reason: unable.Reason, Message: unable.Message + "; a change of leader loses the keys in DRAM"}
	case p != nil:
		return metav1.Condition{Status: metav1.ConditionFalse, Reason: p.Reason, Message: p.Message}
	case !k.settings.Log:
		return metav1.Condition{Status: metav1.ConditionTrue, Reason: "Proven", Message: "the leader passed a trial hand-over when it started"}
	}
	message := "the leader logs each change of its index, which therefore outlives a crash too"
	if k.settings.Disks {
		message += "; each value is written through to disk, whatever diskWrites says"
	}
	return metav1.Condition{Status: metav1.ConditionTrue, Reason: v1alpha1.ReasonLogged, Message: message}
}

func (k *Keeper) annotate(annotations map[string]string, acquiring bool) {
	r := &k.report
	r.mu.Lock()
	defer r.mu.Unlock()
	if acquiring {
		r.outcome, r.problem = nil, nil
	}
	// Neither value can fail to encode.
	encoded, _ := json.Marshal(k.readiness())
	annotations[v1alpha1.AnnotationHandoverReady] = string(encoded)
	delete(annotations, v1alpha1.AnnotationHandover)
	if r.outcome != nil {
		encoded, _ = json.Marshal(r.outcome)
		annotations[v1alpha1.AnnotationHandover] = string(encoded)
	}
}
