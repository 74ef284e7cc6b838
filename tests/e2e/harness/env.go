// Package harness drives the installed operator, and the real Mooncake under it, for the end-to-end
// tests, the outage benchmarks and the chaos run. tests/e2e/run.sh prepares the cluster it expects.
//
// Whatever a test makes is removed when that test ends, and described first if it failed. A test that
// touches only its own objects should be parallel. One that stops the operator, cuts or drains a node,
// or stalls the API server must not be, and neither may any test above it.
package harness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kvcache-operator/kvcache-operator/crds/client/clientset"
	kvcache "github.com/kvcache-operator/kvcache-operator/crds/client/clientset/typed/crds/v1alpha1"
)

const (
	OperatorNamespace = "kvcache-system"
	StoreNamespace    = "kvcache-store"
	// OperatorName names the Helm release, the operator's Deployment and its Lease.
	OperatorName = "kvcache-operator"
	// LabelSuite marks what the harness made, so that a later run can remove what an interrupted one left.
	LabelSuite = "e2e.kvcache-operator.io/suite"
)

// Images are present on every node.
type Images struct {
	// Store is Mooncake's own wheel, which has no Lease support.
	Store string
	// Lease serves electionBackend: Kubernetes. It is the stand-in unless E2E_LEASE_IMAGE names another.
	Lease string
	// Next is Mooncake 0.3.14, Usual 0.3.13, Previous 0.3.12, and Legacy a release from before multi-tenancy. Store is one of the first two.
	Next, Usual, Previous, Legacy string
	// Operator is the installed image, and NextOperator the same programs under another name.
	Operator, NextOperator string
}

// Env is the cluster under test.
type Env struct {
	Kube    kubernetes.Interface
	KVCache kvcache.KVCacheV1alpha1Interface
	Images  Images
	// StableNode runs the operator, the clients and by default the members. Tests never cut or drain it.
	StableNode string
	// SpareNodes are the other two or more, where leaders run by default.
	SpareNodes []string
	// Root is the checkout.
	Root string

	driver   string
	dialPods bool
}

var connect = sync.OnceValues(newEnv)

// Connect returns the one Env of this process.
func Connect(t testing.TB) *Env {
	t.Helper()
	env, err := connect()
	if err != nil {
		t.Fatal(err)
	}
	return env
}

// Open is Connect for a TestMain.
func Open() (*Env, error) { return connect() }

func newEnv() (*Env, error) {
	env := &Env{
		Images: Images{
			Store:        os.Getenv("E2E_STORE_IMAGE"),
			Lease:        os.Getenv("E2E_LEASE_IMAGE"),
			Next:         os.Getenv("E2E_NEXT_IMAGE"),
			Usual:        os.Getenv("E2E_USUAL_IMAGE"),
			Previous:     os.Getenv("E2E_PREVIOUS_IMAGE"),
			Legacy:       os.Getenv("E2E_LEGACY_IMAGE"),
			Operator:     os.Getenv("E2E_OPERATOR_IMAGE"),
			NextOperator: os.Getenv("E2E_NEXT_OPERATOR_IMAGE"),
		},
		StableNode: os.Getenv("E2E_STABLE_NODE"),
		Root:       os.Getenv("E2E_ROOT"),
		driver:     os.Getenv("E2E_DRIVER"),
		dialPods:   os.Getenv("E2E_DIAL_PODS") != "",
	}
	if env.StableNode == "" {
		return nil, errors.New("these tests need a prepared cluster: start them with tests/e2e/run.sh")
	}
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(clientcmd.NewDefaultClientConfigLoadingRules(), nil).ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	config.QPS, config.Timeout, config.WarningHandler = -1, time.Minute, rest.NoWarnings{}
	if env.Kube, err = kubernetes.NewForConfig(config); err != nil {
		return nil, err
	}
	clients, err := clientset.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	env.KVCache = clients.KVCacheV1alpha1()
	return env, env.findSpareNodes()
}

func (e *Env) findSpareNodes() error {
	nodes, err := e.Kube.CoreV1().Nodes().List(context.Background(), metav1.ListOptions{LabelSelector: "!node-role.kubernetes.io/control-plane"})
	if err != nil {
		return fmt.Errorf("listing nodes: %w", err)
	}
	for _, node := range nodes.Items {
		if node.Name != e.StableNode {
			e.SpareNodes = append(e.SpareNodes, node.Name)
		}
	}
	if len(e.SpareNodes) < 2 {
		return fmt.Errorf("the tests need three worker nodes, and this cluster has %d", len(e.SpareNodes)+1)
	}
	return nil
}

// OnNode is a node selector for one node.
func OnNode(node string) map[string]string { return map[string]string{corev1.LabelHostname: node} }

// UniqueName returns prefix with a random ending.
func UniqueName(prefix string) string { return cmp.Or(prefix, "e2e") + "-" + rand.String(5) }

func suiteMeta(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{LabelSuite: "true"}}
}

// keep reports whether a failed test's objects should stay for inspection.
func keep(t testing.TB) bool { return t.Failed() && os.Getenv("E2E_KEEP") != "" }

func check(t testing.TB, what string, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%s: %v", what, err)
	}
}
