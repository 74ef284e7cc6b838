package integration

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness/kubelet"
)

// forbidRivals fails the test if, in any state that the leader's Pods pass through, an unelected
// one is beside another or two have different modes.
func (f leaderFixture) forbidRivals() {
	selector := labels.FormatLabels(base.Selector(f.name, base.ComponentLeader))
	client := env.Kube.CoreV1().Pods(harness.StoreNamespace)
	list, err := client.List(context.Background(), metav1.ListOptions{LabelSelector: selector})
	harness.Must(f.t, err)
	modes := map[string]v1alpha1.ElectionBackend{}
	for _, pod := range list.Items {
		modes[pod.Name] = leaderrender.ElectionOf(pod.Labels)
	}
	watcher, err := watchtools.NewRetryWatcherWithContext(context.Background(), list.ResourceVersion, &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector = selector
			return client.Watch(ctx, options)
		},
	})
	harness.Must(f.t, err)
	var watching sync.WaitGroup
	watching.Go(func() {
		for event := range watcher.ResultChan() {
			if err := leaderRivalry(modes, event); err != nil {
				f.t.Error(err)
				return
			}
		}
	})
	f.t.Cleanup(func() {
		watcher.Stop()
		watching.Wait()
	})
}

func leaderRivalry(modes map[string]v1alpha1.ElectionBackend, event watch.Event) error {
	pod, ok := event.Object.(*corev1.Pod)
	if !ok {
		return fmt.Errorf("the watch on leader Pods failed: %v", event.Object)
	}
	delete(modes, pod.Name)
	if event.Type == watch.Deleted || base.PodFinished(pod) {
		return nil
	}
	mode := leaderrender.ElectionOf(pod.Labels)
	for name, other := range modes {
		if other != mode || mode == v1alpha1.ElectionNone {
			return fmt.Errorf("%s (%s) is beside %s (%s)", pod.Name, mode, name, other)
		}
	}
	modes[pod.Name] = mode
	return nil
}

// linger keeps a Pod's master serving after its deletion, until the returned function is called.
func (f leaderFixture) linger(pod string) func() {
	return env.Kubelet.Inject(f.t, f.name, kubelet.OnPod(pod, kubelet.Fault{StayTerminating: true}))
}

func (f leaderFixture) awaitTerminating(pod string) {
	f.t.Helper()
	f.pods().Await(pod, "its deletion to begin", func(pod *corev1.Pod) error {
		if pod.DeletionTimestamp == nil {
			return errors.New("it has not")
		}
		return nil
	})
}

func (f leaderFixture) requireGuarded(mode v1alpha1.ElectionBackend) {
	f.t.Helper()
	harness.Consistently(f.t, 500*time.Millisecond, "the new template at one replica with Recreate", func() error {
		spec := f.deployments().Get(f.child()).Spec
		if got := leaderrender.ElectionOf(spec.Template.Labels); got != mode || *spec.Replicas > 1 || *spec.Replicas == 1 && spec.Strategy.Type != appsv1.RecreateDeploymentStrategyType {
			return fmt.Errorf("it is %s at %d with %s", got, *spec.Replicas, spec.Strategy.Type)
		}
		return nil
	})
}

func TestLeaderChangesModeInTwoGuardedSteps(t *testing.T) {
	t.Parallel()
	f := newLeaderFixture(t, v1alpha1.ElectionNone, 1)
	f.forbidRivals()
	old := f.settle()
	if f.mayCampaign() {
		t.Error("an unelected leader has a right to the Lease")
	}
	for _, next := range []struct {
		mode     v1alpha1.ElectionBackend
		replicas int32
	}{{v1alpha1.ElectionKubernetes, 3}, {v1alpha1.ElectionSupervisor, 2}, {v1alpha1.ElectionNone, 1}} {
		release := f.linger(old.Pod)
		f.elect(next.mode, next.replicas)
		f.awaitTerminating(old.Pod)
		f.awaitFalse(v1alpha1.ConditionRolloutComplete, v1alpha1.ReasonReplicasPending)
		f.requireGuarded(next.mode)
		if !f.mayCampaign() {
			t.Errorf("on the way to %s, an elected Pod has no right to the Lease", next.mode)
		}
		release()
		old = f.settle(old.Pod)
	}
	f.leases().AwaitGone(f.child())
	harness.Of(t, env.Kube.CoreV1().ServiceAccounts(harness.StoreNamespace)).AwaitGone(f.child())
	harness.Of(t, env.Kube.RbacV1().Roles(harness.StoreNamespace)).AwaitGone(f.child())
	harness.Of(t, env.Kube.RbacV1().RoleBindings(harness.StoreNamespace)).AwaitGone(f.child())
	if observed := meta.FindStatusCondition(env.Backends(t).Get(f.name).Status.Conditions, v1alpha1.ConditionElectionObserved); observed != nil {
		t.Errorf("an unelected leader has %+v", observed)
	}
	f.awaitChanges(3)
}

func TestLeaderChangesModeInTheMiddleOfAStalledRollout(t *testing.T) {
	t.Parallel()
	f := newLeaderFixture(t, v1alpha1.ElectionKubernetes, 3)
	f.forbidRivals()
	old := f.settle()
	f.mistypeImage()

	f.edit(func(b *v1alpha1.KVCacheBackend) {
		b.Spec.Image, b.Leader().ElectionBackend, b.Leader().Replicas = leaderNextImage, v1alpha1.ElectionNone, new(int32(1))
	})
	f.settle(old.Pod)
}

func TestLeaderUnelectedWaitsForItsPredecessor(t *testing.T) {
	t.Parallel()
	for name, disturb := range map[string]func(f leaderFixture, pod string){
		"after a change that is taken back": func(f leaderFixture, pod string) {
			f.edit(func(b *v1alpha1.KVCacheBackend) { b.Leader().AllocationStrategy = v1alpha1.AllocationRandom })
			f.awaitTerminating(pod)
			f.edit(func(b *v1alpha1.KVCacheBackend) { b.Leader().AllocationStrategy = v1alpha1.AllocationFreeRatioFirst })
		},
		"after a hand edit": func(f leaderFixture, _ string) {
			f.deployments().Update(f.child(), func(d *appsv1.Deployment) { d.Spec.Template.Spec.Containers[0].Image = leaderNextImage })
		},
		"after its Deployment is deleted": func(f leaderFixture, _ string) { f.deployments().Delete(f.child()) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newLeaderFixture(t, v1alpha1.ElectionNone, 1)
			f.forbidRivals()
			old := f.settle()
			release := f.linger(old.Pod)
			disturb(f, old.Pod)
			f.awaitTerminating(old.Pod)
			f.awaitFalse(v1alpha1.ConditionRolloutComplete, v1alpha1.ReasonReplicasPending)
			release()
			if image := f.pods().Get(f.settle(old.Pod).Pod).Spec.Containers[0].Image; image != "docker.io/"+v1alpha1.DefaultStoreImage {
				t.Errorf("the new leader runs %s", image)
			}
		})
	}
}

func TestLeaderStaysGuardedWhenTheOperatorEndsAtEachStep(t *testing.T) {
	up, down := newLeaderFixture(t, v1alpha1.ElectionNone, 1), newLeaderFixture(t, v1alpha1.ElectionKubernetes, 3)
	up.forbidRivals()
	down.forbidRivals()
	oldUp, oldDown := up.settle().Pod, down.settle().Pod
	releaseUp, releaseDown := up.linger(oldUp), down.linger(oldDown)
	briefly := func(step func()) {
		operator := env.StartReplica(t, "--leader-elect=false", "--webhook-address=")
		step()
		operator.Kill(t)
	}

	up.elect(v1alpha1.ElectionKubernetes, 3)
	down.elect(v1alpha1.ElectionNone, 1)
	up.awaitTerminating(oldUp)
	down.awaitTerminating(oldDown)
	env.Operator.Stop(t)
	briefly(func() {
		up.requireGuarded(v1alpha1.ElectionKubernetes)
		down.requireGuarded(v1alpha1.ElectionNone)
	})
	releaseUp()
	releaseDown()
	up.pods().AwaitGone(oldUp)
	down.pods().AwaitGone(oldDown)
	briefly(func() {
		up.deployments().Await(up.child(), "the count to be raised", func(d *appsv1.Deployment) error {
			if *d.Spec.Replicas != 3 {
				return fmt.Errorf("it is %d", *d.Spec.Replicas)
			}
			return nil
		})
	})
	env.Operator.Start(t)
	up.settle(oldUp)
	down.settle(oldDown)
	down.leases().AwaitGone(down.child())
}
