package leader

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/leadership"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

// annotationFinishedPod names the last Pod for whose sake resumeRecreate touched the Deployment.
const annotationFinishedPod = v1alpha1.GroupName + "/finished-pod"

// resumeRecreate has the Deployment controller look again. Under Recreate it waits for the old Pod's
// removal, and so misses the end of one that another's finalizer keeps in the API.
func (h *handler) resumeRecreate(ctx context.Context, o leadership.Observation) error {
	if o.Deployment == nil || o.Deployment.Spec.Strategy.Type != appsv1.RecreateDeploymentStrategyType || len(o.Pods) > 0 {
		return nil
	}
	var held *metav1.ObjectMeta
	for _, pod := range h.Caches.PodsOf(o.Backend.Name, base.ComponentLeader) {
		if leadership.Terminating(pod) && len(pod.Finalizers) > 0 && (held == nil || held.CreationTimestamp.Before(&pod.CreationTimestamp)) {
			held = &pod.ObjectMeta
		}
	}
	if held == nil || o.Deployment.Annotations[annotationFinishedPod] == held.Name {
		return nil
	}
	return h.Children.Deployments.Annotate(ctx, o.Deployment, annotationFinishedPod, held.Name)
}
