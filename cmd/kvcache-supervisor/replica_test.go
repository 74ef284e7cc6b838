package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/leasetest"
)

var replicaCount atomic.Int32

// replica is a supervisor process on a loopback address of its own.
type replica struct {
	t         *testing.T
	host, dir string
	cmd       *exec.Cmd
	exited    chan struct{}
	// cut makes the API server refuse this replica.
	cut atomic.Bool
}

func freeLease() *leasetest.Server {
	server := new(leasetest.Server)
	server.Put("", 0)
	return server
}

// startReplica supervises the given role of the test binary: "master" or "launcher".
func startReplica(t *testing.T, lease *leasetest.Server, role string, flags ...string) *replica {
	t.Helper()
	r := newReplica(t, lease)
	r.write("source", "first")
	r.start(nil, nil, append([]string{os.Args[0], role, "-policy=" + r.path("link")}, flags...))
	return r
}

func newReplica(t *testing.T, lease *leasetest.Server) *replica {
	r := &replica{t: t, dir: t.TempDir(), exited: make(chan struct{})}
	number := replicaCount.Add(1)
	r.host = fmt.Sprintf("127.%d.%d.%d", 77+number/254, os.Getpid()%256, number%254+1)
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if r.cut.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		lease.ServeHTTP(w, request)
	}))
	t.Cleanup(api.Close)
	r.write("kubeconfig", "{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: '"+api.URL+"'}}]}")
	return r
}

// start adds the replica's own addresses to the supervisor's options and to the master's command.
func (r *replica) start(env, options, master []string) {
	t := r.t
	r.cmd = exec.Command(os.Args[0], slices.Concat(
		[]string{"run", "--lease=store/leader", "--address=" + r.host, "--policy-source=" + r.path("source"), "--policy-link=" + r.path("link")},
		options, []string{"--"}, master,
		[]string{"-rpc_address=" + r.host, "-rpc_port=25051", "-metrics_host=" + r.host, "-metrics_port=29003"})...)
	r.cmd.Env = slices.Concat(os.Environ(), env, []string{"KUBECONFIG=" + r.path("kubeconfig")})
	r.cmd.Stdout, r.cmd.Stderr = r.create("stdout"), r.create("stderr")
	if err := r.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = r.cmd.Wait()
		close(r.exited)
	}()
	t.Cleanup(func() {
		_ = r.cmd.Process.Kill()
		<-r.exited
		if t.Failed() {
			log := r.read("stderr")
			t.Logf("%s wrote:\n%s", r.host, log[max(0, len(log)-32<<10):])
		}
	})
}

func (r *replica) identity() string        { return r.host + ":25051" }
func (r *replica) path(name string) string { return filepath.Join(r.dir, name) }

func (r *replica) create(name string) *os.File {
	file, err := os.Create(r.path(name))
	if err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(func() { _ = file.Close() })
	return file
}

func (r *replica) write(name, content string) {
	if _, err := r.create(name).WriteString(content); err != nil {
		r.t.Fatal(err)
	}
}

func (r *replica) read(name string) string {
	content, _ := os.ReadFile(r.path(name))
	return string(content)
}

// get returns status 0 if the admin port gives no answer.
func (r *replica) get(path string) (int, string) {
	client := http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + net.JoinHostPort(r.host, "29003") + path)
	if err != nil {
		return 0, ""
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return response.StatusCode, strings.TrimSpace(string(body))
}

// awaitMaster returns the process id of the serving master and the policy that it started with.
func (r *replica) awaitMaster() (pid int, policy string) {
	r.t.Helper()
	await(r.t, r.host+" serves", func() bool {
		status, body := r.get("/state")
		_, err := fmt.Sscan(body, &pid, &policy)
		return status == http.StatusOK && err == nil
	})
	return pid, policy
}

func (r *replica) awaitStandby(of *replica) {
	r.t.Helper()
	await(r.t, r.host+" stands by", func() bool {
		_, body := r.get("/health")
		return strings.Contains(body, of.identity())
	})
}

func (r *replica) awaitExit() int {
	r.t.Helper()
	select {
	case <-r.exited:
	case <-time.After(time.Minute):
		r.t.Fatal("the supervisor did not exit")
	}
	return r.cmd.ProcessState.ExitCode()
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	err := wait.PollUntilContextTimeout(t.Context(), 20*time.Millisecond, 3*time.Minute, true,
		func(context.Context) (bool, error) { return done(), nil })
	if err != nil {
		t.Fatalf("waiting until %s: %v", what, err)
	}
}

// processState is the letter that ps shows, or "" once the process is reaped.
func processState(pid int) string {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	_, rest, _ := strings.Cut(string(stat), ") ")
	state, _, _ := strings.Cut(rest, " ")
	return state
}

func running(pid int) bool {
	state := processState(pid)
	return state != "" && state != "Z"
}
