//go:build transfers || chaos

// Package transfers shows that a late transfer damages nothing. The master, the members and the clients are
// Mooncake's own, started as the operator starts them, but as plain processes. Run it with make transfers.
package transfers

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
	"github.com/kvcache-operator/kvcache-operator/webhook/inject/guard"
)

// These addresses exist only within a rig's two namespaces.
const (
	nearIP, farIP = "10.0.0.1", "10.0.0.2"
	leaderAddress = nearIP + ":50051"
	memberPorts   = "15000:17000"

	mebibyte    = 1 << 20
	memberBytes = 64 * mebibyte
	quotaPolicy = "version: 1\ntenants:\n  - {name: near, quota: 1073741824}\n  - {name: far, quota: 1073741824}\n"
)

// root holds the files of the store's image.
var root = os.Getenv("TRANSFERS_ROOT")

func TestMain(m *testing.M) {
	if root == "" {
		log.Fatal("run these tests with make transfers")
	}
	for _, file := range guard.Files() {
		path := filepath.Join(root, "etc/kvcache-operator/guard", file.Path)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			log.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(file.Text), 0o644); err != nil {
			log.Fatal(err)
		}
	}
	os.Exit(m.Run())
}

// setup says which protections a rig does without.
type setup struct {
	noGuard, noRelay bool
	ledger           bool
	leaderFlags      []string
	// firstProcess makes the far client PID 1.
	firstProcess bool
}

// rig is a leader, a member and one client in the near namespace, and another client in the far one, across a link that can fail.
type rig struct {
	t *testing.T
	setup
	nearSide, farSide *process
	leader, member    *process
	near, far         *client
}

// starting lets one rig start at a time, since many at once starve each other's timeouts.
var starting sync.Mutex

func newRig(t *testing.T, s setup) *rig {
	starting.Lock()
	defer starting.Unlock()
	r := &rig{t: t, setup: s}
	r.nearSide, r.farSide = r.newNamespace(), r.newNamespace()
	r.run(r.nearSide, "ip link add link0 type veth peer name link0 netns "+r.farSide.id())
	for side, address := range map[*process]string{r.nearSide: nearIP, r.farSide: farIP} {
		r.run(side, "ip link set lo up", "ip address add "+address+"/24 dev link0", "ip link set link0 up")
	}
	r.startLeader()
	r.startMember()
	r.near, r.far = r.newClient("near"), r.newClient("far")
	r.await("the member to take a put", func() bool { return r.near.do("put", probe()).Moved == 1 })
	return r
}

func (r *rig) await(what string, done func() bool) {
	r.t.Helper()
	if !holdsWithin(2*time.Minute, done) {
		r.t.Fatal("timed out waiting for " + what)
	}
}

func (r *rig) newNamespace() *process {
	holder := exec.Command("sleep", "infinity")
	holder.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	return r.start("namespace", holder)
}

// run runs the host's programs in a namespace.
func (r *rig) run(side *process, lines ...string) {
	r.t.Helper()
	for _, line := range lines {
		if output, err := exec.Command("nsenter", append([]string{"-n", "-t", side.id()}, strings.Fields(line)...)...).CombinedOutput(); err != nil {
			r.t.Fatalf("%s: %v: %s", line, err, output)
		}
	}
}

// container makes the command that runs a container's program in a namespace, as the kubelet would.
func container(side *process, address string, c corev1.Container, launcher ...string) *exec.Cmd {
	line := append([]string{"-n", "-t", side.id()}, launcher...)
	cmd := exec.Command("nsenter", append(append(append(line, "chroot", root), c.Command...), c.Args...)...)
	cmd.Env = []string{"PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}
	for _, variable := range c.Env {
		if variable.ValueFrom != nil {
			variable.Value = address
		}
		cmd.Env = append(cmd.Env, variable.Name+"="+variable.Value)
	}
	return cmd
}

func (r *rig) startLeader() {
	line := slices.Concat([]string{"mooncake_master.real"}, base.PromptExpiryFlags(), r.leaderFlags)
	if r.ledger {
		policy := "/tmp/policy-" + r.nearSide.id()
		if err := os.WriteFile(root+policy, []byte(quotaPolicy), 0o644); err != nil {
			r.t.Fatal(err)
		}
		line = append(line, "-enable_multi_tenants=true", "-tenant_quota_connector_type=file", "-tenant_quota_connector_uri="+policy)
	}
	r.leader = r.start("leader", container(r.nearSide, nearIP, corev1.Container{Command: line}))
}

func (r *rig) replaceLeader() {
	r.leader.kill()
	r.startLeader()
}

func (r *rig) startMember() {
	backend := &v1alpha1.KVCacheBackend{}
	backend.Spec.Connection.Managed = &v1alpha1.Managed{Members: []v1alpha1.MemberGroup{{
		CapacityPerMember: v1alpha1.Size(memberBytes), LocalBufferSize: new(v1alpha1.Size(mebibyte)),
	}}}
	backend = backend.Defaulted()
	inputs := memberrender.InputsOf(base.DefaultConfig(), backend, &backend.Groups()[0])
	inputs.Master = leaderAddress
	member := inputs.Render(base.DefaultConfig(), "rig").Template.Spec.Containers[0]
	if r.noRelay {
		member.Command = []string{"python3", "-m", "mooncake.mooncake_store_service"}
	}
	r.member = r.start("member", container(r.nearSide, nearIP, member))
}

// blackHole drops all that passes between the far client and the member. The leader stays in reach of both.
func (r *rig) blackHole() {
	r.run(r.nearSide, "iptables -w -A INPUT -i link0 -p tcp --dport "+memberPorts+" -j DROP")
	r.run(r.farSide, "iptables -w -A INPUT -p tcp --sport "+memberPorts+" -j DROP")
}

// limit gives the link a rate in each direction.
func (r *rig) limit(kilobits int) {
	for _, side := range []*process{r.nearSide, r.farSide} {
		r.run(side, fmt.Sprintf("tc qdisc replace dev link0 root tbf rate %dkbit burst 128k latency 100ms", kilobits))
	}
}

func (r *rig) heal() {
	for _, side := range []*process{r.nearSide, r.farSide} {
		r.run(side, "iptables -w -F", "tc qdisc replace dev link0 root pfifo")
	}
}

// carried returns the bytes that have crossed the link.
func (r *rig) carried() int {
	table, err := os.ReadFile("/proc/" + r.farSide.id() + "/net/dev")
	if err != nil {
		r.t.Fatal(err)
	}
	_, counters, _ := strings.Cut(string(table), "link0:")
	received, _ := strconv.Atoi(strings.Fields(counters)[0])
	sent, _ := strconv.Atoi(strings.Fields(counters)[8])
	return received + sent
}

func holdsWithin(patience time.Duration, done func() bool) bool {
	backoff := wait.Backoff{Duration: 10 * time.Millisecond, Factor: 1.3, Steps: 100, Cap: 2 * time.Second}
	for end := time.Now().Add(patience); !done(); time.Sleep(backoff.Step()) {
		if time.Now().After(end) {
			return false
		}
	}
	return true
}
