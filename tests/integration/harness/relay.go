package harness

import (
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Relay passes the operator's requests to the API server, and can keep its caches behind.
type Relay struct {
	server     *httptest.Server
	kubeconfig string
	// lag is the longest that it delays an event by chance.
	lag time.Duration
	// held has a channel for each resource whose events wait until that is closed.
	held sync.Map
}

func (e *Env) startRelay(lag time.Duration) (*Relay, error) {
	target, err := url.Parse(e.OperatorConfig.Host)
	if err != nil {
		return nil, err
	}
	transport, err := rest.TransportFor(e.OperatorConfig)
	if err != nil {
		return nil, err
	}
	r := &Relay{lag: lag, kubeconfig: filepath.Join(e.dir, Name("relay")+".kubeconfig")}
	r.server = httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(request *httputil.ProxyRequest) { request.SetURL(target) }, Transport: transport,
		ModifyResponse: r.delayWatch, ErrorLog: log.New(io.Discard, "", 0),
	})
	e.mu.Lock()
	defer e.mu.Unlock()
	e.relays = append(e.relays, r)
	return r, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"relay": {Server: r.server.URL}},
		Contexts:       map[string]*clientcmdapi.Context{"relay": {Cluster: "relay"}},
		CurrentContext: "relay",
	}, r.kubeconfig)
}

// lagWatches delays some of every replica's events by up to a duration, if one is given.
func (e *Env) lagWatches(duration string) error {
	if duration == "" {
		return nil
	}
	lag, err := time.ParseDuration(duration)
	if err != nil {
		return fmt.Errorf("WATCH_LAG: %w", err)
	}
	r, err := e.startRelay(lag)
	if err == nil {
		e.operatorKubeconfig = r.kubeconfig
	}
	return err
}

// RestartBehindRelay runs the operator through a relay until the test ends. The test must not call t.Parallel.
func (e *Env) RestartBehindRelay(tb testing.TB) *Relay {
	tb.Helper()
	r, err := e.startRelay(0)
	Must(tb, err)
	e.Operator.Restart(tb, "--kubeconfig="+r.kubeconfig)
	return r
}

// Hold keeps the events of a resource, such as "pods", from the operator until release is called or the test ends.
func (r *Relay) Hold(tb testing.TB, resource string) (release func()) {
	gate := make(chan struct{})
	r.held.Store(resource, gate)
	release = sync.OnceFunc(func() { close(gate) })
	tb.Cleanup(release)
	return release
}

func (r *Relay) delayWatch(response *http.Response) error {
	if address := response.Request.URL; address.Query().Get("watch") == "true" {
		response.Body = lateBody{response.Body, r, path.Base(address.Path)}
	}
	return nil
}

type lateBody struct {
	io.ReadCloser
	relay    *Relay
	resource string
}

func (b lateBody) Read(buffer []byte) (int, error) {
	n, err := b.ReadCloser.Read(buffer)
	if gate, held := b.relay.held.Load(b.resource); held {
		<-gate.(chan struct{})
	}
	// Only some wait, so that a busy watch catches up in between.
	if lag := b.relay.lag; lag > 0 && rand.N(10) == 0 {
		time.Sleep(rand.N(lag))
	}
	return n, err
}
