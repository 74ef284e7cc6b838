package running

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
)

// Leader is what a backend's masters run.
type Leader struct {
	// Current is what a new Pod would run: the Deployment's record, or the last one if that has been deleted.
	// It is nil before the first.
	Current *leaderrender.Record
	// Serving is that of the Pod which the status names, or nil.
	Serving *leaderrender.Record
	// Records has Current and those of all unfinished Pods, each once.
	Records []*leaderrender.Record

	byPod map[string]*leaderrender.Record
	lease *coordinationv1.Lease
}

// LeaderOf joins the leader's objects to their records. Where there is none, it recovers one from the live template.
func LeaderOf(backend *v1alpha1.KVCacheBackend, o Objects) Leader {
	l := Leader{byPod: map[string]*leaderrender.Record{}, lease: o.Lease}
	recordOf := func(workload metav1.Object, template *corev1.PodTemplateSpec) *leaderrender.Record {
		stamp := leaderrender.StampOf(workload)
		if i := slices.IndexFunc(l.Records, func(r *leaderrender.Record) bool { return r.Stamp == stamp }); i >= 0 {
			return l.Records[i]
		}
		record := latest(o.Revisions, func(revision *appsv1.ControllerRevision) *leaderrender.Record {
			if r := In(revision).Leader; r != nil && r.Stamp == stamp {
				return r
			}
			return nil
		})
		if record == nil {
			record = base.Recover[leaderrender.Inputs](workload, stamp, template)
		}
		l.Records = append(l.Records, record)
		return record
	}
	if o.Deployment != nil {
		l.Current = recordOf(o.Deployment, &o.Deployment.Spec.Template)
	} else if l.Current = latest(controlled(o.Revisions, backend), func(r *appsv1.ControllerRevision) *leaderrender.Record { return In(r).Leader }); l.Current != nil {
		l.Records = append(l.Records, l.Current)
	}
	for _, set := range o.ReplicaSets {
		for _, pod := range o.Pods {
			if !base.PodFinished(pod) && metav1.IsControlledBy(pod, set) {
				l.byPod[pod.Name] = recordOf(set, &set.Spec.Template)
			}
		}
	}
	if backend.Status.Leader != nil {
		l.Serving = l.OfPod(backend.Status.Leader.Pod)
	}
	return l
}

// OfPod returns what a leader Pod was made from, or nil if there is no such Pod.
func (l Leader) OfPod(name string) *leaderrender.Record { return l.byPod[name] }

func controlled(revisions []*appsv1.ControllerRevision, backend *v1alpha1.KVCacheBackend) []*appsv1.ControllerRevision {
	return slices.DeleteFunc(slices.Clone(revisions), func(r *appsv1.ControllerRevision) bool { return !metav1.IsControlledBy(r, backend) })
}

// Wanted returns the record that the spec asks for. The serving leader's comes first, so that undoing an edit restarts nothing.
func (l Leader) Wanted(cfg base.Config, backend *v1alpha1.KVCacheBackend) *leaderrender.Record {
	return base.Choose(cfg, backend.Name, leaderrender.InputsOf(cfg, backend), l.Serving, l.Current)
}

// Any reports whether some master has a setting.
func (l Leader) Any(has func(*leaderrender.Inputs) bool) bool {
	return slices.ContainsFunc(l.Records, func(record *leaderrender.Record) bool { return has(&record.Inputs) })
}

// HasLedger reports whether some master keeps tenants apart, and so needs their names. Before the first, it goes by the spec.
func (l Leader) HasLedger(backend *v1alpha1.KVCacheBackend) bool {
	if len(l.Records) == 0 {
		return backend.MultiTenancyEnabled()
	}
	return l.Any(func(in *leaderrender.Inputs) bool { return in.Leader.MultiTenancyEnabled() })
}

// OneKeySpace reports whether some master, now or once the spec is in force, would give all teams the same keys.
func (l Leader) OneKeySpace(backend *v1alpha1.KVCacheBackend) bool {
	return !backend.MultiTenancyEnabled() || l.Any(func(in *leaderrender.Inputs) bool { return !in.Leader.MultiTenancyEnabled() })
}
