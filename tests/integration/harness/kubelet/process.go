package kubelet

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/stubstore"
)

const (
	exitKilled     = 137
	exitTerminated = 143
)

// process is the state of a Pod's containers.
type process struct {
	pod   *corev1.Pod
	fault Fault

	node, hostIP, ip string
	unschedulable    string

	initOutput string
	running    bool
	starts     int32
	started    metav1.Time
	lastExit   *corev1.ContainerStateTerminated
	// finished means that the containers will not start again.
	finished bool

	master *stubstore.Store
	hangs  bool
	// follows is the Lease holder that the master names.
	follows string
	// segments is what the master was last told to list.
	segments []stubstore.Segment
	// mounted stays set through a failover, as a member's readiness does.
	mounted bool
}

func componentOf(pod *corev1.Pod) base.Component {
	return base.Component(pod.Labels[v1alpha1.LabelComponent])
}

// run starts or ends a process as its Pod and its fault ask.
func (k *Kubelet) run(p *process) error {
	p.hang(p.fault.Hang)
	switch {
	case p.hostIP == "" || p.fault.Hang || p.finished:
	case p.pod.DeletionTimestamp != nil:
		if !p.fault.StayTerminating {
			p.end(exitTerminated, "")
			p.finished = true
		}
	case p.fault.PullError != "" && !p.running:
	case p.fault.Crash != "":
		if p.running || p.lastExit == nil || p.lastExit.Message != p.fault.Crash {
			p.begin()
			p.end(cmp.Or(p.fault.ExitCode, 1), p.fault.Crash)
			if p.finished = p.pod.Spec.RestartPolicy == corev1.RestartPolicyNever; !p.finished {
				// A kubelet backs off only after a restart has failed too.
				p.starts = max(p.starts, 2)
			}
		}
	case !p.running && componentOf(p.pod) == base.ComponentLeader:
		return k.startMaster(p)
	case componentOf(p.pod) != "" && p.pod.Spec.RestartPolicy != corev1.RestartPolicyAlways && !p.fault.NotReady:
		p.begin()
		p.end(0, "")
		p.finished = true
	default:
		p.begin()
	}
	return nil
}

func (p *process) begin() {
	p.initOutput = cmp.Or(p.initOutput, p.fault.InitOutput, "empty")
	if !p.running {
		p.running, p.started = true, metav1.Now().Rfc3339Copy()
		p.starts++
	}
}

func (p *process) end(code int32, message string) {
	if !p.running {
		return
	}
	if p.master != nil {
		p.master.Close()
	}
	p.running, p.master, p.hangs, p.follows, p.segments, p.mounted = false, nil, false, "", nil, false
	p.lastExit = &corev1.ContainerStateTerminated{
		ExitCode: code, Reason: "Error", Message: message, StartedAt: p.started, FinishedAt: metav1.Now().Rfc3339Copy(),
	}
	if code == 0 {
		p.lastExit.Reason = "Completed"
	}
}

func (p *process) hang(hangs bool) {
	if p.master == nil || p.hangs == hangs {
		return
	}
	if p.hangs = hangs; hangs {
		p.master.Inject(stubstore.AnyRoute, stubstore.Fault{Hang: true})
	} else {
		p.master.Heal()
	}
}

func (k *Kubelet) startMaster(p *process) (err error) {
	_, tenants := p.flag("-enable_multi_tenants")
	pod := p.pod
	p.master, err = stubstore.Start(base.HostPort(p.ip, base.AdminPort), stubstore.Options{
		Version:      p.fault.Version,
		MultiTenancy: tenants,
		Policy:       func() (string, error) { return k.readPolicy(pod) },
	})
	if err == nil {
		p.begin()
	}
	return err
}

// readPolicy has none of the delay with which a real volume follows its ConfigMap.
func (k *Kubelet) readPolicy(pod *corev1.Pod) (string, error) {
	for _, volume := range pod.Spec.Volumes {
		if volume.ConfigMap != nil {
			policy, err := k.client.CoreV1().ConfigMaps(pod.Namespace).Get(context.Background(), volume.ConfigMap.Name, metav1.GetOptions{})
			if err != nil {
				return "", err
			}
			return policy.Data[base.PolicyKey], nil
		}
	}
	return "", errors.New("the Pod mounts no policy")
}

// flag finds name or name=value on the container's command line.
func (p *process) flag(name string) (value string, found bool) {
	container := p.pod.Spec.Containers[0]
	for _, argument := range slices.Concat(container.Command, container.Args) {
		if key, value, _ := strings.Cut(argument, "="); key == name {
			return value, true
		}
	}
	return "", false
}
