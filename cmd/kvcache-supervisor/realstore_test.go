//go:build e2e || chaos || bench

package main

import (
	"bufio"
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/leasetest"
	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/master"
	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/oplog"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
)

// These tests need Mooncake's wheel, so the end-to-end suite runs them in a Pod of the store's image.
// Supervisors, masters, members and clients are real. The Lease and the Service are stand-ins.

//go:embed testdata/client.py
var clientProgram string

const (
	tenant      = "team"
	quotaPolicy = "version: 1\ntenants:\n  - {name: " + tenant + ", quota: 1073741824}\n"
	// kept is the reason of a leader that has kept the cache.
	kept = ""
)

// logs is true in an image whose master keeps a log, and false where it takes snapshots.
var logs = sync.OnceValue(func() bool {
	return oplog.Supported(master.Command{Argv: []string{"mooncake_master"}}.KnownFlags(context.Background()))
})

// Tests named TestReal hold for both. Those named TestSnapshot or TestLog need that kind of master.
func needSnapshots(t *testing.T) {
	if logs() {
		t.Fatal("this test needs a master that takes snapshots, as Mooncake 0.3.13 does")
	}
}

func needLog(t *testing.T) {
	if !logs() {
		t.Fatal("this test needs a master that keeps a log, as Mooncake 0.3.14 does")
	}
}

type store struct {
	t       *testing.T
	lease   *leasetest.Server
	service string
	// flags go to every master.
	flags []string
	// These replace quotaPolicy, and a member's 64 MiB.
	policy      string
	memberBytes int
	// ownAddresses gives each member one, as its Pod would.
	ownAddresses bool

	mu       sync.Mutex
	replicas []*replica
}

func newStore(t *testing.T, flags ...string) *store {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	s := &store{t: t, lease: freeLease(), service: listener.Addr().String(), flags: flags}
	var watching sync.WaitGroup
	watching.Go(func() { wait.Until(s.forbidTwoMasters, 250*time.Millisecond, t.Context().Done()) })
	t.Cleanup(func() {
		_ = listener.Close()
		watching.Wait()
	})
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go s.forward(client)
		}
	}()
	return s
}

func (s *store) forward(client net.Conn) {
	defer client.Close()
	for _, r := range s.serving() {
		if leader, err := net.Dial("tcp", r.identity()); err == nil {
			go func() { _, _ = io.Copy(leader, client); _ = leader.Close() }()
			_, _ = io.Copy(client, leader)
			return
		}
	}
}

func (r *replica) gone() bool {
	select {
	case <-r.exited:
		return true
	default:
		return false
	}
}

func (r *replica) serves() bool {
	if r.gone() {
		return false
	}
	client := http.Client{Timeout: 500 * time.Millisecond, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + net.JoinHostPort(r.host, "29003") + "/get_all_segments")
	return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
}

func (s *store) serving() []*replica {
	s.mu.Lock()
	all := slices.Clone(s.replicas)
	s.mu.Unlock()
	return slices.DeleteFunc(all, func(r *replica) bool { return !r.serves() })
}

// forbidTwoMasters asks the first one again, since it may have stopped before the second was asked.
func (s *store) forbidTwoMasters() {
	if serving := s.serving(); len(serving) > 1 && serving[0].serves() {
		s.t.Errorf("%s and %s both serve", serving[0].host, serving[1].host)
	}
}

// replicaOptions describes a replica that keeps the cache, unless a field says otherwise.
type replicaOptions struct {
	env, launcher, flags []string
	template             string
	noHandover           bool
}

func (s *store) add(o replicaOptions) *replica {
	r := newReplica(s.t, s.lease)
	r.write("source", cmp.Or(s.policy, quotaPolicy))
	return s.start(r, o)
}

// restart runs the next container of a replica's Pod, once the last has ended.
func (s *store) restart(last *replica, o replicaOptions) *replica {
	last.awaitExit()
	// A killed supervisor's master dies a moment later, and a kubelet would wait for that.
	for _, port := range []string{"25051", "29003", "29004"} {
		await(s.t, "port "+port+" is free", func() bool {
			listener, err := net.Listen("tcp", net.JoinHostPort(last.host, port))
			return err == nil && listener.Close() == nil
		})
	}
	return s.start(&replica{t: s.t, host: last.host, dir: last.dir, exited: make(chan struct{})}, o)
}

func (s *store) start(r *replica, o replicaOptions) *replica {
	options := []string{"--handover-dir=" + r.path("snapshots"), "--handover-port=29004", "--template=" + o.template}
	if o.noHandover {
		options = nil
	}
	r.start(o.env, options, slices.Concat(o.launcher, []string{
		"mooncake_master", "-enable_multi_tenants=true", "-tenant_quota_connector_type=file", "-tenant_quota_connector_uri=" + r.path("link"),
	}, base.PromptExpiryFlags(), s.flags, o.flags))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.replicas = append(s.replicas, r)
	return r
}

// annotation decodes one of the Lease's, if that replica holds it.
func (s *store) annotation(holder *replica, key string, into any) bool {
	lease := s.lease.Lease()
	return lease != nil && *lease.Spec.HolderIdentity == holder.identity() && json.Unmarshal([]byte(lease.Annotations[key]), into) == nil
}

// awaitLeader returns what the replica says that it took over.
func (s *store) awaitLeader(r *replica) (outcome v1alpha1.HandoverStatus) {
	s.t.Helper()
	await(s.t, r.host+" leads", func() bool { return r.serves() && s.annotation(r, v1alpha1.AnnotationHandover, &outcome) })
	return outcome
}

func (r *replica) metric(name string) float64 {
	_, page := r.get("/metrics")
	match := regexp.MustCompile(`(?m)^` + name + ` (\S+)`).FindStringSubmatch(page)
	if match == nil {
		return -1
	}
	value, _ := strconv.ParseFloat(match[1], 64)
	return value
}

func (r *replica) awaitMetric(name string, want float64) {
	r.t.Helper()
	await(r.t, fmt.Sprint(name, " is ", want), func() bool { return r.metric(name) == want })
}

func (r *replica) admin(method, path, body string) (int, string) {
	r.t.Helper()
	request, _ := http.NewRequest(method, "http://"+net.JoinHostPort(r.host, "29003")+path, strings.NewReader(body))
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		r.t.Fatal(err)
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(answer)
}

func (s *store) run(cmd *exec.Cmd) {
	cmd.Env = append(append(os.Environ(), cmd.Env...), "MC_RPC_CONNECT_TIMEOUT_MS=1000", "MC_RPC_TIMEOUT_MS=5000")
	log, err := os.CreateTemp(s.t.TempDir(), "stderr")
	if cmd.Stderr = log; err == nil {
		err = cmd.Start()
	}
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() {
		_, _ = cmd.Process.Kill(), log.Close()
		if _ = cmd.Wait(); cmd.ProcessState.String() != "signal: killed" && s.t.Failed() {
			written, _ := os.ReadFile(log.Name())
			s.t.Logf("a member or client ended with %s, after:\n%s", cmd.ProcessState, written[max(0, len(written)-4096):])
		}
	})
}

// addMember starts one that moves no keys.
func (s *store) addMember() *os.Process { return s.startMember(0).Process }

var memberCount atomic.Int32

// startMember runs the command that the operator renders.
func (s *store) startMember(moveSeconds int32) *member {
	backend := &v1alpha1.KVCacheBackend{}
	backend.Spec.Connection.Managed = &v1alpha1.Managed{
		Leader:  &v1alpha1.Leader{ElectionBackend: v1alpha1.ElectionSupervisor, Handover: v1alpha1.HandoverKeepCache},
		Members: []v1alpha1.MemberGroup{{}}, ScaleIn: &v1alpha1.ScaleIn{MoveTimeoutSeconds: &moveSeconds},
	}
	command := memberrender.DaemonSets(base.DefaultConfig(), backend)[0].Spec.Template.Spec.Containers[0].Command
	number, host := int(memberCount.Add(1)), "127.0.0.1"
	if s.ownAddresses {
		host = fmt.Sprintf("127.78.%d.%d", number/250, 1+number%250)
	}
	port := strconv.Itoa(20000 + number)
	cmd := exec.Command(command[0], append(command[1:], "--port", port)...)
	cmd.Env = []string{
		"MOONCAKE_MASTER=" + s.service, "MOONCAKE_LOCAL_HOSTNAME=" + host, "MOONCAKE_TE_META_DATA_SERVER=P2PHANDSHAKE",
		"MOONCAKE_PROTOCOL=tcp", fmt.Sprint("MOONCAKE_GLOBAL_SEGMENT_SIZE=", cmp.Or(s.memberBytes, 64<<20)), "MOONCAKE_LOCAL_BUFFER_SIZE=16777216",
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	s.run(cmd)
	return &member{Process: cmd.Process, store: s, address: "127.0.0.1:" + port, log: cmd.Stderr.(*os.File).Name()}
}

type client struct {
	t        *testing.T
	process  *os.Process
	requests io.Writer
	replies  *bufio.Reader
	// log names the file of its standard error.
	log string
}

func (s *store) addClient() *client { return s.addClientOf(tenant) }

func (s *store) addClientOf(tenant string) *client {
	replies, theirs, _ := os.Pipe()
	defer theirs.Close()
	cmd := exec.Command("python3", "-X", "faulthandler", "-c", clientProgram, s.service, tenant, "3")
	cmd.ExtraFiles = []*os.File{theirs}
	requests, _ := cmd.StdinPipe()
	s.run(cmd)
	return &client{s.t, cmd.Process, requests, bufio.NewReader(replies), cmd.Stderr.(*os.File).Name()}
}

type keys struct {
	prefix      string
	count, size int
}

func (c *client) begin(action string, k keys) {
	fmt.Fprintf(c.requests, `{"action":%q,"prefix":%q,"count":%d,"size":%d}`+"\n", action, k.prefix, k.count, k.size)
}

// finish returns how many keys succeeded, or -1 if no master answered. Wrong bytes fail the test.
func (c *client) finish() int {
	c.t.Helper()
	var reply struct {
		Right, Wrong int
		Failed       bool
	}
	line, _ := c.replies.ReadBytes('\n')
	if err := json.Unmarshal(line, &reply); err != nil || reply.Wrong > 0 {
		c.t.Fatalf("the client answered %q", line)
	}
	if reply.Failed {
		return -1
	}
	return reply.Right
}

func (c *client) do(action string, k keys) int {
	c.t.Helper()
	c.begin(action, k)
	return c.finish()
}

func (c *client) fill(k keys) {
	c.t.Helper()
	await(c.t, "the store takes "+k.prefix, func() bool {
		time.Sleep(100 * time.Millisecond)
		return c.do("put", keys{k.prefix, 1, k.size}) == 1 && c.do("put", k) == k.count
	})
}

func (c *client) readable(k keys) (right int) {
	c.t.Helper()
	await(c.t, "a master answers", func() bool { right = c.do("get", k); return right >= 0 })
	return right
}

var oldKeys, newKeys = keys{"old", 100, 64 << 10}, keys{"new", 100, 64 << 10}

// filled returns a leader with one member that holds oldKeys.
func (s *store) filled(o replicaOptions) (*replica, *client) {
	s.t.Helper()
	leader := s.add(o)
	await(s.t, "the first leader serves", leader.serves)
	s.addMember()
	c := s.addClient()
	c.fill(oldKeys)
	return leader, c
}

// requireOutcome checks a leader's report against what a client finds. It first writes more keys,
// which would land on the old ones' memory if the index were wrong. reasons has "" for a kept cache.
func (s *store) requireOutcome(leader *replica, c *client, reasons ...string) {
	s.t.Helper()
	outcome := s.awaitLeader(leader)
	if !slices.Contains(reasons, outcome.Reason) || outcome.Kept != (outcome.Reason == "") {
		s.t.Errorf("the leader reports %+v, want one of the reasons %q", outcome, reasons)
	}
	c.fill(newKeys)
	want := map[bool]int{true: oldKeys.count}[outcome.Kept]
	if old, fresh := c.readable(oldKeys), c.readable(newKeys); old != want || fresh != newKeys.count {
		s.t.Errorf("%d old and %d new keys can be read after %+v", old, fresh, outcome)
	}
}

func (r *replica) signal(signal syscall.Signal) {
	if err := r.cmd.Process.Signal(signal); err != nil {
		r.t.Fatal(err)
	}
}

// handOver replaces a leader, and requires the cache to be kept.
func (s *store) handOver(leader *replica, o replicaOptions) *replica {
	s.t.Helper()
	next := s.add(o)
	leader.signal(syscall.SIGTERM)
	if outcome := s.awaitLeader(next); !outcome.Kept {
		s.t.Fatalf("the successor reports %+v", outcome)
	}
	if code := leader.awaitExit(); code != 0 {
		s.t.Errorf("the last leader exited with %d", code)
	}
	return next
}

// children returns the supervisor's running processes of that name, the eldest first.
func (r *replica) children(name string) (pids []int) {
	all, _ := procfs.AllProcs()
	var stats []procfs.ProcStat
	for _, process := range all {
		if stat, err := process.Stat(); err == nil && stat.PPID == r.cmd.Process.Pid && stat.Comm == name && stat.State != "Z" {
			stats = append(stats, stat)
		}
	}
	slices.SortFunc(stats, func(a, b procfs.ProcStat) int { return cmp.Compare(a.Starttime, b.Starttime) })
	for _, stat := range stats {
		pids = append(pids, stat.PID)
	}
	return pids
}

func (r *replica) signalChild(name string, signal syscall.Signal) {
	r.t.Helper()
	await(r.t, r.host+" runs "+name, func() bool {
		pids := r.children(name)
		return len(pids) > 0 && syscall.Kill(pids[0], signal) == nil
	})
}

// crash does something to a leader that must end its term, and waits until it has won the next.
func (s *store) crash(leader *replica, cause func()) v1alpha1.HandoverStatus {
	s.t.Helper()
	before := *s.lease.Lease().Spec.LeaseTransitions
	cause()
	await(s.t, "the next term", func() bool { return *s.lease.Lease().Spec.LeaseTransitions > before })
	return s.awaitLeader(leader)
}

func (s *store) killMaster(leader *replica) v1alpha1.HandoverStatus {
	s.t.Helper()
	return s.crash(leader, func() { leader.signalChild("mooncake_master", syscall.SIGKILL) })
}

// termFiles returns those of that name which the replica keeps for a term.
func (r *replica) termFiles(name string) []string {
	paths, _ := filepath.Glob(r.path("snapshots/term-*/" + name))
	return paths
}
