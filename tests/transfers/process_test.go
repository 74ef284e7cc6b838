//go:build transfers || chaos

package transfers

import (
	"bufio"
	"cmp"
	_ "embed"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/engine"
	"github.com/kvcache-operator/kvcache-operator/webhook/inject"
)

// process stands for a container, so a signal goes to its children too.
type process struct {
	cmd   *exec.Cmd
	log   string
	ended chan struct{}
}

func (r *rig) start(name string, cmd *exec.Cmd) *process {
	log, err := os.CreateTemp(root+"/tmp", name)
	if err != nil {
		r.t.Fatal(err)
	}
	defer log.Close()
	cmd.Stderr, cmd.SysProcAttr = log, cmp.Or(cmd.SysProcAttr, &syscall.SysProcAttr{})
	cmd.SysProcAttr.Setpgid = true
	if err := cmd.Start(); err != nil {
		r.t.Fatal(err)
	}
	p := &process{cmd: cmd, log: log.Name(), ended: make(chan struct{})}
	go func() {
		_ = cmd.Wait()
		close(p.ended)
	}()
	r.t.Cleanup(func() {
		p.kill()
		if text := p.logged(); r.t.Failed() && text != "" {
			r.t.Logf("the log of %s ends:\n%s", name, text[max(0, len(text)-1500):])
		}
	})
	return p
}

func (p *process) id() string { return strconv.Itoa(p.cmd.Process.Pid) }

func (p *process) logged() string {
	text, _ := os.ReadFile(p.log)
	return string(text)
}

func (p *process) running() bool {
	select {
	case <-p.ended:
		return false
	default:
		return true
	}
}

func (p *process) signal(signal syscall.Signal) {
	if p.running() {
		_ = syscall.Kill(-p.cmd.Process.Pid, signal)
	}
}

func (p *process) kill() {
	p.signal(syscall.SIGKILL)
	<-p.ended
}

// pause stops a process for as long as meanwhile runs.
func (p *process) pause(meanwhile func()) {
	p.signal(syscall.SIGSTOP)
	defer p.signal(syscall.SIGCONT)
	meanwhile()
}

func lasting(period time.Duration) func() { return func() { time.Sleep(period) } }

//go:embed client.py
var clientProgram string

type client struct {
	*process
	orders  io.Writer
	answers *bufio.Scanner
}

// batch is a number of keys, each with a value that is made of equal buffers.
type batch struct {
	Do      string `json:"do"`
	Name    string `json:"name"`
	Count   int    `json:"count"`
	Size    int    `json:"size"`
	Buffers int    `json:"buffers"`
}

func probe() batch { return batch{Name: rand.String(10), Count: 1, Size: 4096} }

// result is zero if the client has ended.
type result struct {
	Took         time.Duration
	Moved, Wrong int
}

// withoutGuard carries a long batch as well as Mooncake can by itself.
var withoutGuard = []corev1.EnvVar{
	{Name: "MC_TCP_MAX_QUEUED_TRANSFERS_PER_PEER", Value: "65535"}, {Name: "MC_TCP_ADMISSION_TIMEOUT_MS", Value: "60000"},
}

func (r *rig) injected(engineName, tenant string) corev1.Container {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{v1alpha1.AnnotationEngine: engineName, v1alpha1.AnnotationArguments: "Skip"}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "client", Command: []string{"python3", "-c", clientProgram}}}},
	}
	if _, faults := inject.Pod(pod, engine.Target{Address: leaderAddress, Protocol: "tcp", Tenant: tenant}); len(faults) > 0 {
		r.t.Fatal(faults)
	}
	c := pod.Spec.Containers[0]
	if r.noGuard {
		c.Command, c.Env = []string{"python3", "-c", clientProgram}, append(c.Env, withoutGuard...)
	}
	return c
}

// newClient starts the client of the tenant "near" or "far", on that side.
func (r *rig) newClient(tenant string) *client {
	c := r.injected("Generic", tenant)
	switch {
	case tenant == "near":
		return r.startClient(tenant, container(r.nearSide, nearIP, c))
	case r.firstProcess:
		return r.startClient(tenant, container(r.farSide, farIP, c, "unshare", "--pid", "--fork", "--mount-proc="+root+"/proc"))
	}
	return r.startClient(tenant, container(r.farSide, farIP, c))
}

func (r *rig) startClient(name string, cmd *exec.Cmd) *client {
	orders, _ := cmd.StdinPipe()
	answers, _ := cmd.StdoutPipe()
	return &client{r.start(name, cmd), orders, bufio.NewScanner(answers)}
}

func (c *client) do(action string, b batch) (got result) {
	b.Do = action
	_ = json.NewEncoder(c.orders).Encode(b)
	for c.answers.Scan() {
		if answer, found := strings.CutPrefix(c.answers.Text(), "answer "); found && json.Unmarshal([]byte(answer), &got) == nil {
			break
		}
	}
	return got
}
