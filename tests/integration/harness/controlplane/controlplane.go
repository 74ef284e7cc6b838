// Package controlplane runs a real etcd, kube-apiserver and kube-controller-manager on loopback.
package controlplane

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness/process"
)

const startTimeout = 5 * time.Minute

// controllers leaves out those that need real nodes, and the endpoint ones, which refuse loopback addresses.
var controllers = []string{
	"deployment", "replicaset", "daemonset", "job", "garbagecollector", "namespace", "serviceaccount",
	"resourcequota", "clusterrole-aggregation",
}

// ControlPlane is a cluster without nodes.
type ControlPlane struct {
	// Config has every right and no rate limit. Kubeconfig is the same as a file.
	Config     *rest.Config
	Kubeconfig string
	Network    *Network

	dir, tools string
	processes  []*process.Process
	audit      struct {
		sync.Mutex
		offset   int64
		requests []Request
	}
}

// Start runs etcd and the API server with their state and logs in dir, and has the requests
// of one user audited.
func Start(dir, auditedUser string) (*ControlPlane, error) {
	tools, err := process.Tools("control-plane")
	if err != nil {
		return nil, err
	}
	network, err := claimNetwork()
	if err != nil {
		return nil, err
	}
	c := &ControlPlane{Network: network, dir: dir, tools: tools}
	if err := c.startServers(network.NextIP(), auditedUser); err != nil {
		c.Stop()
		return nil, err
	}
	return c, nil
}

func (c *ControlPlane) startServers(ip, auditedUser string) error {
	if err := c.writeCredentials(ip); err != nil {
		return err
	}
	if err := c.writeAuditPolicy(auditedUser); err != nil {
		return err
	}
	// etcd 3.4 starts on arm64 only with this.
	if err := os.Setenv("ETCD_UNSUPPORTED_ARCH", runtime.GOARCH); err != nil {
		return err
	}
	etcd, peer := "http://"+net.JoinHostPort(ip, "22379"), "http://"+net.JoinHostPort(ip, "22380")
	if _, err := c.run("etcd", "--data-dir="+c.path("etcd"), "--unsafe-no-fsync", "--logger=zap", "--log-level=error",
		"--listen-client-urls="+etcd, "--advertise-client-urls="+etcd,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer,
	); err != nil {
		return err
	}
	apiserver, err := c.run("kube-apiserver", "--etcd-servers="+etcd,
		"--bind-address="+ip, "--advertise-address="+ip, "--secure-port="+apiPort, "--endpoint-reconciler-type=none",
		"--tls-cert-file="+c.path(servingCert), "--tls-private-key-file="+c.path(servingKey),
		"--token-auth-file="+c.path(tokens), "--authorization-mode=RBAC",
		"--service-account-issuer="+c.Config.Host,
		"--service-account-key-file="+c.path(signingKey), "--service-account-signing-key-file="+c.path(signingKey),
		"--service-cluster-ip-range=127.127.0.0/16", "--allow-privileged",
		"--enable-admission-plugins=OwnerReferencesPermissionEnforcement", "--disable-admission-plugins=TaintNodesByCondition",
		"--audit-policy-file="+c.path(auditPolicy), "--audit-log-path="+c.path(auditLog), "--audit-log-maxsize=4096",
	)
	if err != nil {
		return err
	}
	client, err := kubernetes.NewForConfig(c.Config)
	if err != nil {
		return err
	}
	return apiserver.WaitUntil(startTimeout, func(ctx context.Context) error {
		return client.RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
	})
}

// StartControllers runs kube-controller-manager. Install CRDs first: its garbage collector
// looks for new kinds only every 30 seconds.
func (c *ControlPlane) StartControllers() error {
	_, err := c.run("kube-controller-manager", "--kubeconfig="+c.Kubeconfig, "--secure-port=0", "--leader-elect=false",
		"--controllers="+strings.Join(controllers, ","), "--kube-api-qps=1000", "--kube-api-burst=1000",
		"--flex-volume-plugin-dir="+c.path("plugins"))
	return err
}

// Stop ends every process.
func (c *ControlPlane) Stop() {
	for _, p := range slices.Backward(c.processes) {
		p.Kill()
	}
	_ = c.Network.claim.Close()
}

func (c *ControlPlane) run(program string, args ...string) (*process.Process, error) {
	p, err := process.Start(c.path(program+".log"), filepath.Join(c.tools, program), args...)
	if err == nil {
		c.processes = append(c.processes, p)
	}
	return p, err
}

func (c *ControlPlane) path(name string) string { return filepath.Join(c.dir, name) }
