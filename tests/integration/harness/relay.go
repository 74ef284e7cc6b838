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
	"slices"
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
	// lag is the longest that it delays an event. Each watch stays in order.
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

// lagWatches delays every replica's events by up to a duration, if one is given.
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
	address := response.Request.URL
	if address.Query().Get("watch") != "true" {
		return nil
	}
	type chunk struct {
		data []byte
		due  time.Time
	}
	source, chunks := response.Body, make(chan chunk, 1<<14)
	body, sink := io.Pipe()
	response.Body = body
	go func() {
		defer close(chunks)
		defer source.Close()
		for buffer, err := make([]byte, 1<<16), error(nil); err == nil; {
			var n int
			n, err = source.Read(buffer)
			chunks <- chunk{slices.Clone(buffer[:n]), time.Now().Add(rand.N(r.lag + 1))}
		}
	}()
	go func() {
		defer sink.Close()
		for c := range chunks {
			time.Sleep(time.Until(c.due))
			if gate, held := r.held.Load(path.Base(address.Path)); held {
				<-gate.(chan struct{})
			}
			_, _ = sink.Write(c.data)
		}
	}()
	return nil
}
