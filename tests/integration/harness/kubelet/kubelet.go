// Package kubelet simulates a scheduler, nodes and the store's processes. It runs no container: a
// leader Pod gets a stub master on its own loopback address, which wins the real Lease without a
// warm-up, and a member Pod mounts a segment on the master that serves.
package kubelet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	coordinationlisters "k8s.io/client-go/listers/coordination/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

const (
	workers = 8
	byGroup = "group"
)

// Options size the simulation.
type Options struct {
	// Nodes is the number of shared nodes, node-1 and so on. The default is 3.
	Nodes int
	// LeaseDuration is what masters write into their Lease, which they renew ten times as often.
	// The default, 10 s, is twice Mooncake's, so that a busy machine does not look like a lost node.
	LeaseDuration time.Duration
}

// Kubelet stands in for every node of a cluster.
type Kubelet struct {
	client  kubernetes.Interface
	nextIP  func() string
	options Options

	pods   cache.Indexer
	nodes  corelisters.NodeLister
	leases coordinationlisters.LeaseLister
	queue  workqueue.TypedRateLimitingInterface[string]

	// groups holds a *group for each backend's Pods, and one for each other Pod.
	groups sync.Map
	// leaseGroups leads from a Lease's name to its group's key.
	leaseGroups sync.Map

	cancel  context.CancelFunc
	running sync.WaitGroup
}

// Start registers the shared nodes and begins to run Pods, each on an address from nextIP.
func Start(client kubernetes.Interface, nextIP func() string, options Options) (*Kubelet, error) {
	options.Nodes, options.LeaseDuration = cmp.Or(options.Nodes, 3), cmp.Or(options.LeaseDuration, 10*time.Second)
	ctx, cancel := context.WithCancel(context.Background())
	k := &Kubelet{
		client: client, nextIP: nextIP, options: options, cancel: cancel,
		queue: workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](20*time.Millisecond, time.Second)),
	}
	for i := range options.Nodes {
		if err := k.register(ctx, fmt.Sprint("node-", i+1), map[string]string{corev1.LabelOSStable: "linux"}); err != nil {
			return k, err
		}
	}
	if err := k.watch(ctx); err != nil {
		return k, err
	}
	for range workers {
		k.running.Go(func() { k.work(ctx) })
	}
	return k, nil
}

// Stop ends the simulation and its stub masters.
func (k *Kubelet) Stop() {
	k.cancel()
	k.queue.ShutDown()
	k.running.Wait()
	for _, g := range k.groups.Range {
		for _, p := range g.(*group).processes {
			p.end(0, "")
		}
	}
}

func (k *Kubelet) watch(ctx context.Context) error {
	factory := informers.NewSharedInformerFactory(k.client, 0)
	pods, nodes, leases := factory.Core().V1().Pods().Informer(), factory.Core().V1().Nodes(), factory.Coordination().V1().Leases()
	k.pods, k.nodes, k.leases = pods.GetIndexer(), nodes.Lister(), leases.Lister()
	if err := pods.AddIndexers(cache.Indexers{byGroup: func(pod any) ([]string, error) {
		return []string{groupKey(pod.(*corev1.Pod))}, nil
	}}); err != nil {
		return err
	}
	if err := errors.Join(
		onChange(pods, func(pod *corev1.Pod) { k.queue.Add(groupKey(pod)) }),
		onChange(leases.Informer(), func(lease *coordinationv1.Lease) {
			if key, found := k.leaseGroups.Load(lease.Name); found {
				k.queue.Add(key.(string))
			}
		}),
		onChange(nodes.Informer(), func(*corev1.Node) {
			for key := range k.groups.Range {
				k.queue.Add(key.(string))
			}
		}),
	); err != nil {
		return err
	}
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	return nil
}

func onChange[T metav1.Object](informer cache.SharedIndexInformer, react func(T)) error {
	handle := func(object any) {
		if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
			object = tombstone.Obj
		}
		react(object.(T))
	}
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: handle, DeleteFunc: handle, UpdateFunc: func(_, object any) { handle(object) },
	})
	return err
}

func groupKey(pod *corev1.Pod) string {
	return cmp.Or(pod.Labels[v1alpha1.LabelBackend], pod.Namespace+"/"+pod.Name)
}

func (k *Kubelet) work(ctx context.Context) {
	for {
		key, stopped := k.queue.Get()
		if stopped {
			return
		}
		if err := k.sync(ctx, key); err != nil {
			k.queue.AddRateLimited(key)
		} else {
			k.queue.Forget(key)
		}
		k.queue.Done(key)
	}
}
