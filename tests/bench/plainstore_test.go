//go:build bench

package bench

import (
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/tests/e2e/harness"
)

// plainStore is laid out as in Mooncake's guide to Kubernetes: a Deployment of one master behind a Service, and
// one of three members. Here it uses TCP, and its members are told their own addresses.
type plainStore struct {
	env               *harness.Env
	namespace, master string
}

func newPlainStore(t *testing.T, env *harness.Env, memberBytes int64) plainStore {
	s := plainStore{env: env, namespace: env.NewNamespace(t, "plain")}
	s.master = fmt.Sprintf("master.%s.svc:%d", s.namespace, base.RPCPort)
	s.deploy(t, "master", 1, func(c *corev1.Container) {
		c.Command, c.Env = []string{"mooncake_master", "-rpc_address=$(POD_IP)"}, []corev1.EnvVar{base.FieldEnv("POD_IP", "status.podIP")}
		c.ReadinessProbe = &corev1.Probe{InitialDelaySeconds: 10, ProbeHandler: corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt(base.RPCPort)}}}
	})
	env.Kubectl(t, "expose", "-n", s.namespace, "deployment/master", fmt.Sprint("--port=", base.RPCPort))
	s.await(t, "master")
	s.deploy(t, "members", 3, func(c *corev1.Container) {
		c.Command = []string{"python3", "-m", "mooncake.mooncake_store_service", "--port=8088"}
		c.Env = []corev1.EnvVar{
			{Name: "MOONCAKE_MASTER", Value: s.master}, {Name: "MOONCAKE_TE_META_DATA_SERVER", Value: "P2PHANDSHAKE"},
			{Name: "MOONCAKE_GLOBAL_SEGMENT_SIZE", Value: fmt.Sprint(memberBytes)}, {Name: "MOONCAKE_LOCAL_BUFFER_SIZE", Value: "0"},
			{Name: "MOONCAKE_PROTOCOL", Value: "tcp"}, base.FieldEnv("MOONCAKE_LOCAL_HOSTNAME", "status.podIP"),
		}
	})
	s.await(t, "members")
	return s
}

func (s plainStore) deploy(t *testing.T, name string, replicas int32, run func(*corev1.Container)) {
	pod, labels := s.env.ClientPod(s.namespace).Spec, map[string]string{"app": name}
	pod.NodeSelector, pod.TerminationGracePeriodSeconds = nil, nil
	run(&pod.Containers[0])
	if _, err := s.env.Kube.AppsV1().Deployments(s.namespace).Create(t.Context(), &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: appsv1.DeploymentSpec{
			Replicas: &replicas, Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: pod},
		},
	}, metav1.CreateOptions{}); err != nil {
		t.Fatal(err)
	}
}

func (s plainStore) await(t *testing.T, name string) {
	s.env.Kubectl(t, "rollout", "status", "-n", s.namespace, "deployment/"+name, "--timeout=3m")
}

func (s plainStore) maintain(t *testing.T) {
	for _, name := range []string{"master", "members"} {
		s.env.Kubectl(t, "rollout", "restart", "-n", s.namespace, "deployment/"+name)
		s.await(t, name)
	}
}
