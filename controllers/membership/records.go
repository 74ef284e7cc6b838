package membership

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/workloads"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
	"github.com/kvcache-operator/kvcache-operator/render/running"
)

// recoverRecords stores a record for each template that has none, before anything is decided from them.
func (h *handler) recoverRecords(ctx context.Context, backend *v1alpha1.KVCacheBackend) (running.Store, error) {
	store, recovered := h.Caches.Running(backend), false
	for _, g := range store.Groups {
		if g.Set == nil || !metav1.IsControlledBy(g.Set, backend) {
			continue
		}
		records, err := h.missingRecords(ctx, backend, g)
		for _, record := range records {
			if recovered = true; err == nil {
				_, err = h.Keeper.Save(ctx, backend, running.Stored{Member: record})
			}
		}
		if err != nil {
			return store, err
		}
	}
	if recovered {
		store = h.Caches.Running(backend)
	}
	return store, nil
}

// missingRecords ends with the DaemonSet's own, which so becomes the latest.
func (h *handler) missingRecords(ctx context.Context, backend *v1alpha1.KVCacheBackend, g running.Group) ([]*memberrender.Record, error) {
	var records []*memberrender.Record
	for _, pod := range g.Pods {
		if g.RecordOf(pod) != nil || pod.DeletionTimestamp != nil || !metav1.IsControlledBy(pod, g.Set) {
			continue
		}
		record, err := h.fromHistory(ctx, g.Set, pod)
		if err != nil {
			return nil, err
		}
		if record != nil {
			records, g.Records = append(records, record), append(slices.Clip(g.Records), record)
		}
	}
	if !g.Current.Recovered || h.Keeper.Has(backend, g.Current.Stamp) {
		return records, nil
	}
	i := slices.IndexFunc(backend.Groups(), func(spec v1alpha1.MemberGroup) bool { return spec.Name == g.Name })
	if i < 0 {
		return append(records, g.Current), nil
	}
	spec := &backend.Groups()[i]
	record, err := workloads.Explain(h.Config, backend.Name, memberrender.InputsOf(h.Config, backend, spec), g.Current,
		func(trial *memberrender.Record) (*corev1.PodTemplateSpec, error) {
			previewed, err := h.Children.DaemonSets.Preview(ctx, memberrender.DaemonSet(h.Config, backend, spec, trial))
			if err != nil {
				return nil, err
			}
			return &previewed.Spec.Template, nil
		})
	return append(records, record), err
}

// fromHistory recovers the record of a Pod that a rollout has yet to reach, from the DaemonSet's own
// ControllerRevision. It returns nil if that has gone.
func (h *handler) fromHistory(ctx context.Context, set *appsv1.DaemonSet, pod *corev1.Pod) (*memberrender.Record, error) {
	name := set.Name + "-" + pod.Labels[appsv1.DefaultDaemonSetUniqueLabelKey]
	revision, err := h.Kube.AppsV1().ControllerRevisions(set.Namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("reading the template of Pod %s: %w", pod.Name, err)
	}
	var then appsv1.DaemonSet
	if err != nil || json.Unmarshal(revision.Data.Raw, &then) != nil || memberrender.StampOf(then.Spec.Template.Annotations) != memberrender.StampOf(pod.Annotations) {
		return nil, nil
	}
	return running.RecoverMember(revision, &then.Spec.Template), nil
}
