package member

import (
	"embed"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

//go:embed python/*.py
var scripts embed.FS

func script(name string) string {
	text, err := scripts.ReadFile("python/" + name)
	if err != nil {
		panic(err)
	}
	return string(text)
}

// RelayRevision is the first revision whose members run behind the relay.
const RelayRevision = 4

var (
	unpackScript = script("unpack.py")
	// modules has each one's name and then its text.
	modules = func() (pairs []string) {
		for _, name := range []string{"service", "placeholder", "relay", "wire", "departure", "journal", "mover", "calls", "copier"} {
			pairs = append(pairs, name+".py", script(name+".py"))
		}
		return pairs
	}()
)

func (in Inputs) command() []string {
	return append(pythonCommand(unpackScript, modules...), strconv.FormatInt(in.moveSeconds(), 10), strconv.FormatInt(in.LingerSeconds, 10))
}

// pythonCommand runs a script with the one interpreter that every store image has.
func pythonCommand(script string, args ...string) []string {
	return append([]string{"python3", "-I", "-c", script}, args...)
}

// ReadyPath answers while the member's memory is mounted.
const ReadyPath = "/ready"

func readinessProbe(port int32) *corev1.Probe {
	return &corev1.Probe{ProbeHandler: get(ReadyPath, port), PeriodSeconds: 2, TimeoutSeconds: 2}
}

// livenessProbe has the kubelet kill a member that has been silent for longer than the leader's
// client_ttl, by when its keys are lost in any case. Its clients are then refused at once. Otherwise each
// waits until its guard ends the transfer. The route needs no leader, and starts no process.
func livenessProbe(port int32) *corev1.Probe {
	return &corev1.Probe{
		ProbeHandler: get("/alive", port), InitialDelaySeconds: 15, PeriodSeconds: 5, TimeoutSeconds: 5, FailureThreshold: 3,
		TerminationGracePeriodSeconds: new(int64(1)),
	}
}

func get(path string, port int32) corev1.ProbeHandler {
	return corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: path, Port: intstr.FromInt32(port)}}
}
