// Package workloads has what the leader and membership handlers do before they change a workload: they
// record what it is to run, and try whether its Pods would be admitted.
package workloads

import (
	"context"
	"fmt"
	"slices"

	"go.uber.org/fx"
	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/children"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/informers"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/render/running"
)

// Keeper writes records, and tries Pods out.
type Keeper struct {
	config   base.Config
	caches   *informers.Caches
	children *children.Children
	kube     kubernetes.Interface
}

// Module provides the Keeper.
var Module = fx.Module("workloads", fx.Provide(func(config base.Config, caches *informers.Caches, c *children.Children, kube kubernetes.Interface) *Keeper {
	return &Keeper{config: config, caches: caches, children: c, kube: kube}
}))

// Has reports whether some stored record has a stamp.
func (k *Keeper) Has(backend *v1alpha1.KVCacheBackend, stamp string) bool {
	return slices.ContainsFunc(k.caches.Records.OfBackend(backend.Name), func(revision *appsv1.ControllerRevision) bool {
		return running.In(revision).Stamp() == stamp
	})
}

// Keep makes these a backend's only records of one component. Of several with one stamp, the last counts.
func (k *Keeper) Keep(ctx context.Context, backend *v1alpha1.KVCacheBackend, component base.Component, records []running.Stored) error {
	if err := k.children.Adopt(ctx, backend, component); err != nil {
		return err
	}
	var kept []string
	for i, record := range records {
		if slices.ContainsFunc(records[i+1:], func(later running.Stored) bool { return later.Stamp() == record.Stamp() }) {
			continue
		}
		name, err := k.Save(ctx, backend, record)
		if err != nil {
			return err
		}
		kept = append(kept, name)
	}
	return k.children.Records.Prune(ctx, backend, func(revision metav1.Object) bool {
		return revision.GetLabels()[v1alpha1.LabelComponent] == string(component) && !slices.Contains(kept, revision.GetName())
	})
}

// Save stores a record unless it is stored, and returns its ControllerRevision's name.
func (k *Keeper) Save(ctx context.Context, backend *v1alpha1.KVCacheBackend, record running.Stored) (string, error) {
	var highest int64
	for _, revision := range k.caches.Records.OfBackend(backend.Name) {
		if running.In(revision) == record {
			return revision.Name, nil
		}
		highest = max(highest, revision.Revision)
	}
	revision := record.Revision(k.config, backend, highest+1)
	if cached, found := k.caches.Records.Get(revision.Name); found && running.In(cached).Stamp() != "" {
		return revision.Name, nil
	}
	_, err := k.children.Records.Create(ctx, revision)
	if apierrors.IsAlreadyExists(err) {
		err = k.replaceDamaged(ctx, backend, revision)
	}
	return revision.Name, err
}

// replaceDamaged deals with whatever has a record's name. That name has the record's checksum, so nobody else has a use for it.
func (k *Keeper) replaceDamaged(ctx context.Context, backend *v1alpha1.KVCacheBackend, revision *appsv1.ControllerRevision) error {
	live, err := k.kube.AppsV1().ControllerRevisions(revision.Namespace).Get(ctx, revision.Name, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("reading ControllerRevision %s: %w", revision.Name, err)
	}
	running.Decode(live)
	if running.In(live).Stamp() != "" && labels.SelectorFromSet(revision.Labels).Matches(labels.Set(live.Labels)) {
		k.caches.Records.Wrote(live)
		return nil
	}
	if owner := metav1.GetControllerOfNoCopy(live); owner != nil && owner.UID != backend.UID {
		return &children.ForeignError{Kind: "ControllerRevision", Namespace: live.Namespace, Name: live.Name}
	}
	if err := k.children.Records.Delete(ctx, live); err != nil {
		return err
	}
	_, err = k.children.Records.Create(ctx, revision)
	return err
}
