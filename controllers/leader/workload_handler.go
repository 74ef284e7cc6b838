package leader

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"go.uber.org/fx"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/children"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/queue"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/status"
	"github.com/kvcache-operator/kvcache-operator/controllers/leader/rollout"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
)

// policyTimeout is how long a new backend waits for the ledger to make its policy before status names the wait.
const policyTimeout = 3 * time.Second

type workloadDependencies struct {
	fx.In
	Observer

	Status *status.Writer
	Log    *slog.Logger
}

// workloadHandler keeps the leader's children as the backend's spec asks, one safe step at a time.
type workloadHandler struct {
	workloadDependencies
	queue *queue.Queue[string]
}

func registerWorkload(deps workloadDependencies, queues *queue.Factory) {
	h := &workloadHandler{workloadDependencies: deps}
	h.queue = queue.New(queues, "leader", h.reconcile)
	h.Watch(Listener{Enqueue: h.queue.Add})
	for _, watch := range []func(func(string)){
		h.Caches.Services.WatchBackend, h.Caches.ServiceAccounts.WatchBackend, h.Caches.Roles.WatchBackend,
		h.Caches.RoleBindings.WatchBackend, h.Caches.NetworkPolicies.WatchBackend, h.Caches.ConfigMaps.WatchBackend,
	} {
		watch(h.queue.Add)
	}
}

func (h *workloadHandler) reconcile(ctx context.Context, name string) error {
	backend, found := h.Caches.ManagedBackend(name)
	if !found {
		return nil
	}
	err := h.Children.Adopt(ctx, backend, base.ComponentLeader)
	if err == nil {
		err = errors.Join(h.ensureWorkload(ctx, h.cached(backend)), h.resumeRecreate(ctx, h.cached(backend)))
	}
	return h.Status.Outcome(ctx, backend, base.ComponentLeader, err)
}

// ensureWorkload takes the rollout's next step. The caches say only whether there is one to take.
func (h *workloadHandler) ensureWorkload(ctx context.Context, o observation) error {
	if err := h.Children.Ensure(ctx, leaderrender.Service(h.Config, o.backend)); err != nil {
		return err
	}
	// The admin port has no authentication. The network handler's fault says why the policy is missing.
	if h.Caches.LacksNetworkPolicy(o.backend, o.name()) {
		return nil
	}
	if h.lacksPolicy(o) {
		return h.awaitPolicy(ctx, o)
	}
	p := h.plan(o)
	switch {
	case o.isNew():
	case p.hold.Active() && o.wantsNoOtherCount():
		p.Postponed = true
	case h.callsForWrite(o, p):
		err := h.Children.ConfirmSpec(ctx, o.backend)
		if err == nil {
			o, err = h.live(ctx, o)
		}
		if err != nil {
			return err
		}
		p = h.plan(o)
	default:
		// The caches move on meanwhile, and that must not lead to a write which no live read has confirmed.
		p.Postponed = true
	}
	if !p.hold.Ends.IsZero() {
		h.queue.AddAfter(o.backend.Name, p.hold.Ends.Sub(h.Clock.Now()))
	}
	if p.hold.Active() && o.snapshot.Leader == nil {
		// No event says that the leader has been down for long enough to count as broken.
		h.queue.AddAfter(o.backend.Name, notServingTimeout/4)
	}
	if p.Rights == rollout.Grant {
		if err := h.grantRBAC(ctx, o); err != nil {
			return err
		}
	}
	if err := h.applyDeployment(ctx, o, p); err != nil {
		return err
	}
	if p.Rights == rollout.Withdraw && !p.Postponed {
		return h.Children.Remove(ctx, o.backend, h.electionChildren(o)...)
	}
	return nil
}

func (h *workloadHandler) callsForWrite(o observation, p plan) bool {
	changesDeployment := !p.Postponed && h.Children.Deployments.Differs(p.desired)
	createsLease := p.Rights == rollout.Grant && o.mayCreateLease()
	removesRBAC := p.Rights == rollout.Withdraw && h.Children.OwnsAny(o.backend, h.electionChildren(o)...)
	return changesDeployment || createsLease || removesRBAC
}

// wouldRestartForAScale reports whether a write that is to change only the count would change the template,
// through a mutating webhook that was installed after the leader started.
func (h *workloadHandler) wouldRestartForAScale(ctx context.Context, o observation, p plan) (bool, error) {
	keepsTemplate := p.Step == rollout.Settled || p.Step == rollout.Scaling
	if !keepsTemplate || !h.Children.Deployments.Differs(p.desired) {
		return false, nil
	}
	unscaled := p.desired.DeepCopy()
	unscaled.Spec.Replicas, unscaled.Spec.Strategy = o.deployment.Spec.Replicas, o.deployment.Spec.Strategy
	if !h.Children.Deployments.Covers(unscaled) {
		return false, nil
	}
	trial, err := h.Children.Deployments.DryRun(ctx, p.desired)
	return err == nil && !equality.Semantic.DeepEqual(trial.Spec.Template, o.deployment.Spec.Template), err
}

// scale uses the subresource, which such a webhook does not see.
func (h *workloadHandler) scale(ctx context.Context, o observation, replicas int32) error {
	if replicas == ptr.Deref(o.deployment.Spec.Replicas, 1) {
		return nil
	}
	scale := &autoscalingv1.Scale{
		ObjectMeta: metav1.ObjectMeta{Name: o.name(), Namespace: o.deployment.Namespace, ResourceVersion: o.deployment.ResourceVersion},
		Spec:       autoscalingv1.ScaleSpec{Replicas: replicas},
	}
	if _, err := h.Kube.AppsV1().Deployments(scale.Namespace).UpdateScale(ctx, scale.Name, scale, metav1.UpdateOptions{}); err != nil {
		return fmt.Errorf("scaling Deployment %s: %w", scale.Name, err)
	}
	h.Log.Info("scaled the leader's Deployment", "backend", o.backend.Name, "replicas", replicas)
	_, _, err := h.Children.Deployments.Live(ctx, scale.Name)
	return err
}

func (h *workloadHandler) applyDeployment(ctx context.Context, o observation, p plan) error {
	if p.Postponed {
		return nil
	}
	if p.hold.Active() {
		return h.scaleWhileHeld(ctx, o, p)
	}
	if restarts, err := h.wouldRestartForAScale(ctx, o, p); err != nil {
		return err
	} else if restarts {
		return h.scale(ctx, o, p.Replicas)
	}
	if o.deployment != nil {
		p.desired.ResourceVersion = o.deployment.ResourceVersion
	}
	applied, err := h.Children.Deployments.Ensure(ctx, p.desired)
	if err == nil && o.deployment != nil && applied.Generation != o.deployment.Generation {
		h.Log.Info("changed the leader's Deployment", "backend", o.backend.Name, "step", p.Step, "replicas", p.Replicas)
	}
	return err
}

// lacksPolicy holds the Deployment back, since a master without its policy file crashes only once it has won.
func (s *Observer) lacksPolicy(o observation) bool {
	return o.backend.MultiTenancyEnabled() && !s.Children.ConfigMaps.Owned(o.backend, base.PolicyName(o.backend.Name))
}

func (s *Observer) justCreated(o observation) bool {
	return o.isNew() && s.Clock.Since(o.backend.CreationTimestamp.Time) < policyTimeout
}

// awaitPolicy looks for a foreign ConfigMap, which would keep the wait from ever ending.
func (h *workloadHandler) awaitPolicy(ctx context.Context, o observation) error {
	h.queue.AddAfter(o.backend.Name, policyTimeout)
	if h.justCreated(o) {
		return nil
	}
	policy, found, err := h.Children.ConfigMaps.Live(ctx, base.PolicyName(o.backend.Name))
	if found && !metav1.IsControlledBy(policy, o.backend) {
		return &children.ForeignError{Kind: "ConfigMap", Namespace: policy.Namespace, Name: policy.Name}
	}
	return err
}

func (h *workloadHandler) grantRBAC(ctx context.Context, o observation) error {
	if err := h.ensureLease(ctx, o); err != nil {
		return err
	}
	return h.Children.Ensure(ctx, leaderrender.RBAC(h.Config, o.backend)...)
}

// electionChildren returns the children that only an elected leader has.
func (h *workloadHandler) electionChildren(o observation) []base.Object {
	return append([]base.Object{leaderrender.Lease(h.Config, o.backend)}, leaderrender.RBAC(h.Config, o.backend)...)
}
