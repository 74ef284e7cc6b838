package member

import (
	_ "embed"
	"strconv"

	corev1 "k8s.io/api/core/v1"
)

//go:embed alive.py
var memberAliveScript string

// livenessProbe has the kubelet kill a member that has been silent for longer than the leader's
// client_ttl, by when its keys are lost in any case. Its clients are then refused at once. Otherwise each
// waits until its guard ends the transfer.
func livenessProbe(port int32) *corev1.Probe {
	return &corev1.Probe{
		// The REST server has no route that succeeds without the leader, which rules out httpGet.
		ProbeHandler:                  corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: pythonCommand(memberAliveScript, strconv.Itoa(int(port)))}},
		PeriodSeconds:                 5,
		TimeoutSeconds:                5,
		FailureThreshold:              3,
		TerminationGracePeriodSeconds: new(int64(1)),
	}
}
