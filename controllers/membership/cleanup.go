package membership

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/children"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/finalizer"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
)

const (
	eventDiskCleaned    = "DiskCleaned"
	eventDiskNotCleaned = "DiskNotCleaned"
	// cleanupInterval notices nodes and deadlines, neither of which is watched.
	cleanupInterval = 5 * time.Second
)

func cleansDisk(group v1alpha1.MemberGroup) bool {
	return group.Disk() != nil && group.Disk().CleanAfterDelete
}

// holdForCleanup keeps the finalizer on exactly while some group has cleanAfterDelete.
func (h *handler) holdForCleanup(ctx context.Context, backend *v1alpha1.KVCacheBackend) error {
	if !slices.ContainsFunc(backend.Groups(), cleansDisk) {
		return h.removeCleanupFinalizer(ctx, backend)
	}
	return finalizer.Add(ctx, h.Client.KVCacheV1alpha1().KVCacheBackends(), h.Caches.Backends, backend, v1alpha1.FinalizerDiskCleanup)
}

func (h *handler) removeCleanupFinalizer(ctx context.Context, backend *v1alpha1.KVCacheBackend) error {
	return finalizer.Remove(ctx, h.Client.KVCacheV1alpha1().KVCacheBackends(), h.Caches.Backends, backend, v1alpha1.FinalizerDiskCleanup)
}

// cleanDisks runs a cleaner on each node once its member has gone. Finished cleaners stay until all
// have ended, and so are the record from which a restarted operator goes on.
func (h *handler) cleanDisks(ctx context.Context, cached *v1alpha1.KVCacheBackend) error {
	if !slices.Contains(cached.Finalizers, v1alpha1.FinalizerDiskCleanup) {
		return nil
	}
	h.queue.AddAfter(cached.Name, cleanupInterval)
	backend, err := h.liveBackend(ctx, cached)
	// The garbage collector would delete or orphan the cleaners while it is at work on this backend.
	if backend == nil || !backend.TearingDown() ||
		slices.Contains(backend.Finalizers, metav1.FinalizerDeleteDependents) || slices.Contains(backend.Finalizers, metav1.FinalizerOrphanDependents) {
		return err
	}
	sites, err := h.cleanupSites(ctx, backend)
	if h.Caches.StoreNamespaceGone(ctx, err) {
		h.Events.Event(backend, corev1.EventTypeWarning, eventDiskNotCleaned, "No cleaner can run, since the store namespace is gone. Empty the disk directories by hand")
		return h.removeCleanupFinalizer(ctx, backend)
	}
	if err != nil {
		return fmt.Errorf("finding the disks to clean: %w", err)
	}
	var errs []error
	outcomes := make([]outcome, len(sites))
	for i, s := range sites {
		if outcomes[i] = s.nextStep(teardownBegan(backend), h.Clock.Now()); outcomes[i].step == stepStart {
			outcomes[i], err = h.startCleaner(ctx, backend, s)
			errs = append(errs, err)
		}
	}
	if slices.ContainsFunc(outcomes, func(o outcome) bool { return o.step == stepWait }) {
		return errors.Join(errs...)
	}
	return h.finishCleanup(ctx, backend, sites, outcomes)
}

func (h *handler) startCleaner(ctx context.Context, backend *v1alpha1.KVCacheBackend, s site) (outcome, error) {
	_, err := h.Children.Pods.Create(ctx, memberrender.Cleaner(h.Config, backend, s.group, s.node.Name))
	nameStaysTaken := apierrors.IsAlreadyExists(err) && h.Clock.Since(teardownBegan(backend)) > cleanerStartTimeout
	if children.Fault(err) != "" || nameStaysTaken {
		return outcome{step: stepGiveUp, why: err.Error()}, nil
	}
	return outcome{step: stepWait}, err
}

func (h *handler) finishCleanup(ctx context.Context, backend *v1alpha1.KVCacheBackend, sites []site, outcomes []outcome) error {
	cleaned := 0
	for i, s := range sites {
		if outcomes[i].step == stepDone {
			cleaned++
			continue
		}
		h.Events.Eventf(backend, corev1.EventTypeWarning, eventDiskNotCleaned,
			"Gave up emptying %q on node %s: %s. Empty it by hand", s.group.Disk().Path, s.node.Name, outcomes[i].why)
	}
	if cleaned > 0 {
		h.Events.Eventf(backend, corev1.EventTypeNormal, eventDiskCleaned, "Removed this backend's files from %d of %d disk directories", cleaned, len(sites))
	}
	if err := h.removeCleanupFinalizer(ctx, backend); err != nil {
		return err
	}
	// With no grace, because a cleaner left on a silent node could run under a later backend's member.
	var errs []error
	for _, s := range sites {
		if s.cleaner == nil {
			continue
		}
		options := metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(s.cleaner.UID))}
		if err := h.Kube.CoreV1().Pods(s.cleaner.Namespace).Delete(ctx, s.cleaner.Name, options); !apierrors.IsNotFound(err) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// cleanupSites reads live, as emptying a directory under a running member cannot be undone.
func (h *handler) cleanupSites(ctx context.Context, backend *v1alpha1.KVCacheBackend) ([]site, error) {
	var sites []site
	for _, group := range backend.Groups() {
		if !cleansDisk(group) {
			continue
		}
		_, hasSet, err := h.Children.DaemonSets.Live(ctx, base.MemberName(backend.Name, group.Name))
		if err != nil {
			return nil, err
		}
		pods, err := h.livePods(ctx, backend.Name)
		if err != nil {
			return nil, err
		}
		nodes, err := h.Kube.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: labels.Set(group.NodeSelector).String()})
		if err != nil {
			return nil, err
		}
		for _, s := range sitesOf(backend, &group, nodes.Items, pods) {
			s.hasSet = hasSet
			if s.cleaner != nil {
				s.warnings = h.Caches.WarningsAbout(s.cleaner)
			}
			sites = append(sites, s)
		}
	}
	return sites, nil
}
