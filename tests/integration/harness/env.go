// Package harness runs the operator's real binary, as the chart's service account, against a real
// control plane. Only nodes are simulated: see the kubelet package.
package harness

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/kvcache-operator/kvcache-operator/crds/client/clientset"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness/controlplane"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness/kubelet"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness/process"
)

const (
	// Namespace is the operator's own.
	Namespace = "kvcache-system"
	// StoreNamespace holds the children of backends. Its Pod Security level is privileged.
	StoreNamespace = "kvcache-store"
	// OperatorName is the name of the operator's account, Lease and both webhook configurations.
	OperatorName = "kvcache-operator"
)

// Env is a cluster with the chart installed. Its clients have every right.
type Env struct {
	Config     *rest.Config
	Kubeconfig string
	Kube       kubernetes.Interface
	KV         clientset.Interface
	Dynamic    dynamic.Interface

	// OperatorConfig has only the rights of the operator's account, and its requests are audited.
	OperatorConfig *rest.Config
	// Operator is the replica that the webhook configurations point at. A test that stops it
	// must not call t.Parallel.
	Operator *Operator
	Kubelet  *kubelet.Kubelet
	// Root is the top of the checkout.
	Root string

	dir                string
	plane              *controlplane.ControlPlane
	binary             string
	rightsMayLapse     bool
	operatorKubeconfig string
	webhooks           map[string]*unstructured.Unstructured

	mu       sync.Mutex
	replicas []*Operator
	relays   []*Relay
}

// Options changes how Start sets up a cluster.
type Options struct {
	// OperatorArgs are added to the flags of every replica.
	OperatorArgs []string
	// WithoutControllers leaves kube-controller-manager off, so that no workload gets Pods.
	WithoutControllers bool
	// RightsMayLapse is for a test that takes the operator's rights away, so that a forbidden request is no fault.
	RightsMayLapse bool
	// Release is the source folder of an earlier release, whose chart and operator run until Upgrade.
	Release string
	// Kubelet sets up the simulated nodes.
	Kubelet kubelet.Options
}

// Main is the body of a TestMain: it starts a cluster, stores it in env, and runs the tests.
func Main(m *testing.M, env **Env) int {
	// The tests mostly wait, so more of them than there are cores may run at once, unless -parallel says otherwise.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	started, err := Start(Options{})
	if err != nil {
		fmt.Fprintln(os.Stderr, "cannot start the test cluster:", err)
		return 1
	}
	*env = started
	code := m.Run()
	if err := started.Stop(code != 0); err != nil {
		fmt.Fprintln(os.Stderr, "FAIL:", err)
		return 1
	}
	return code
}

// Start returns once the operator is ready and its webhooks are in force.
func Start(options Options) (*Env, error) {
	dir, err := os.MkdirTemp("", "kvcache-test-")
	if err != nil {
		return nil, err
	}
	e := &Env{dir: dir, rightsMayLapse: options.RightsMayLapse, webhooks: map[string]*unstructured.Unstructured{}}
	if err := e.start(context.Background(), options); err != nil {
		return nil, errors.Join(err, e.Stop(true))
	}
	return e, nil
}

func (e *Env) start(ctx context.Context, options Options) (err error) {
	if e.Root, err = process.Root(); err != nil {
		return err
	}
	source := cmp.Or(options.Release, e.Root)
	if e.binary, err = build(source, "kvcache-operator"); err != nil {
		return err
	}
	if e.plane, err = controlplane.Start(e.dir, "system:serviceaccount:"+Namespace+":"+OperatorName); err != nil {
		return err
	}
	e.Config, e.Kubeconfig = e.plane.Config, e.plane.Kubeconfig
	e.Kube, e.KV, e.Dynamic = kubernetes.NewForConfigOrDie(e.Config), clientset.NewForConfigOrDie(e.Config), dynamic.NewForConfigOrDie(e.Config)

	e.Operator = e.newOperator(options.OperatorArgs)
	if err := e.installChart(ctx, source); err != nil {
		return err
	}
	if !options.WithoutControllers {
		if err := e.plane.StartControllers(); err != nil {
			return err
		}
	}
	if e.Kubelet, err = kubelet.Start(e.Kube, e.NextIP, options.Kubelet); err != nil {
		return err
	}
	if err := e.lagWatches(os.Getenv("WATCH_LAG")); err != nil {
		return err
	}
	return e.Operator.start()
}

// NextIP returns a loopback address that nothing else on this machine's test runs uses.
func (e *Env) NextIP() string { return e.plane.Network.NextIP() }

// Stop ends everything. It fails if the operator panicked, raced, or asked for what its account
// may not do. The logs are kept on failure, or when asked for.
func (e *Env) Stop(keepLogs bool) error {
	var faults []error
	for _, replica := range e.replicas {
		faults = append(faults, replica.finish())
	}
	for _, relay := range e.relays {
		relay.server.Close()
	}
	if e.Kubelet != nil {
		e.Kubelet.Stop()
	}
	if e.plane != nil {
		faults = append(faults, e.forbiddenRequests())
		e.plane.Stop()
	}
	err := errors.Join(faults...)
	if err == nil && !keepLogs && os.Getenv("KEEP_LOGS") == "" {
		return os.RemoveAll(e.dir)
	}
	fmt.Fprintln(os.Stderr, "the logs of the operator and the control plane are in", e.dir)
	return errors.Join(err, os.RemoveAll(e.dir+"/etcd"))
}
