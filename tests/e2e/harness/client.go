package harness

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

//go:embed client.py
var clientProgram string

const clientPort = 8000

// Client is a real Mooncake client in a Pod on the stable node. It contributes no memory.
type Client struct {
	Pod corev1.Pod
	env *Env
}

// ClientOption changes a client's Pod before it is created.
type ClientOption = func(*corev1.Pod)

// ClientImage runs the client from another release of Mooncake.
func ClientImage(image string) ClientOption {
	return func(pod *corev1.Pod) { pod.Spec.Containers[0].Image = image }
}

// ClientEnv sets a variable, and wins over an earlier setting of it.
func ClientEnv(name, value string) ClientOption {
	return func(pod *corev1.Pod) {
		container := &pod.Spec.Containers[0]
		for i := range container.Env {
			if container.Env[i].Name == name {
				container.Env[i] = corev1.EnvVar{Name: name, Value: value}
				return
			}
		}
		container.Env = append(container.Env, corev1.EnvVar{Name: name, Value: value})
	}
}

// NewClient connects a client in the Binding's namespace, under its tenant.
func (b *Binding) NewClient(t testing.TB, options ...ClientOption) *Client {
	t.Helper()
	return b.Pool.Backend.newClient(t, b.Namespace, b.Tenant(t), options)
}

// NewClient connects a client under any tenant, registered or not, from a namespace that a policy of its own lets in. An empty tenant sets none.
func (b *Backend) NewClient(t testing.TB, tenant string, options ...ClientOption) *Client {
	t.Helper()
	namespace := b.env.NewNamespace(t, b.Name)
	if managed := b.Get(t).Managed(); managed != nil && managed.NetworkPolicy != v1alpha1.NetworkPolicyNone {
		b.admit(t, networkingv1.NetworkPolicyPeer{NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: namespace}}})
	}
	return b.newClient(t, namespace, tenant, options)
}

func (b *Backend) newClient(t testing.TB, namespace, tenant string, options []ClientOption) *Client {
	t.Helper()
	var master string
	b.Wait(t, "a client endpoint", func(backend *v1alpha1.KVCacheBackend) error {
		if master = v1alpha1.Address(backend.Status.Endpoints, v1alpha1.EndpointClient); master == "" {
			return fmt.Errorf("the endpoints are %v", backend.Status.Endpoints)
		}
		return nil
	})
	return b.env.NewClient(t, namespace, master, tenant, options...)
}

// NewClient connects a client to the master at an address, which no operator need know of.
func (e *Env) NewClient(t testing.TB, namespace, master, tenant string, options ...ClientOption) *Client {
	t.Helper()
	pod := e.ClientPod(namespace)
	pod.Spec.Containers[0].Env = []corev1.EnvVar{
		{Name: "MOONCAKE_MASTER", Value: master},
		{Name: "MOONCAKE_TENANT_ID", Value: tenant},
		{Name: "MOONCAKE_LOCAL_HOSTNAME", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "status.podIP"}}},
		{Name: "MOONCAKE_TE_META_DATA_SERVER", Value: "P2PHANDSHAKE"},
		{Name: "MOONCAKE_GLOBAL_SEGMENT_SIZE", Value: "0"},
		{Name: "MOONCAKE_PROTOCOL", Value: "tcp"},
		{Name: "MC_RPC_CONNECT_TIMEOUT_MS", Value: "1000"},
		{Name: "MC_RPC_TIMEOUT_MS", Value: "2000"},
	}
	if e.ipFamily(t) == v1alpha1.IPv6 {
		ClientEnv("MC_USE_IPV6", "1")(pod)
	}
	for _, option := range options {
		option(pod)
	}
	return e.StartClient(t, pod)
}

// ClientPod is the Pod of a client that has been told nothing about any store.
func (e *Env) ClientPod(namespace string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: suiteMeta(namespace, UniqueName("client")), Spec: corev1.PodSpec{
		NodeSelector:                  OnNode(e.StableNode),
		AutomountServiceAccountToken:  ptr.To(false),
		TerminationGracePeriodSeconds: ptr.To[int64](0),
		SecurityContext: &corev1.PodSecurityContext{
			RunAsNonRoot: ptr.To(true), RunAsUser: ptr.To[int64](65532),
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
		Containers: []corev1.Container{{
			Name: "client", Image: e.Images.Store, Command: []string{"python3", "-c", clientProgram},
			Resources:                *slightCPU(),
			TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
			SecurityContext: &corev1.SecurityContext{
				AllowPrivilegeEscalation: ptr.To(false),
				Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			},
		}},
	}}
}

// Injected has the webhook point a Pod at the Binding, as the given engine.
func (b *Binding) Injected(pod *corev1.Pod, engine string) *corev1.Pod {
	pod.Labels[v1alpha1.LabelInject] = "true"
	pod.Annotations = map[string]string{v1alpha1.AnnotationBinding: b.prefix + b.Name, v1alpha1.AnnotationEngine: engine}
	return pod
}

// NewInjectedClient connects a client that has only what injection gives it.
func (b *Binding) NewInjectedClient(t testing.TB, options ...ClientOption) *Client {
	t.Helper()
	pod := b.Injected(b.env.ClientPod(b.Namespace), "Generic")
	for _, option := range options {
		option(pod)
	}
	return b.env.StartClient(t, pod)
}

// StartClient creates a ClientPod and waits until its client has connected to a master.
func (e *Env) StartClient(t testing.TB, pod *corev1.Pod) *Client {
	t.Helper()
	client := &Client{Pod: e.CreatePod(t, pod), env: e}
	Eventually(t, pod.Name+" to connect", func() error {
		client.Pod = e.Refresh(t, client.Pod)
		_, err := client.call("/report", "", nil)
		return err
	})
	return client
}

type reply struct {
	Report
	Transfer
	Code  int    `json:"code"`
	Value []byte `json:"value"`
}

func (c *Client) call(route, key string, body []byte) (answer reply, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	response, err := c.env.Request(ctx, c.Pod, clientPort, http.MethodPost, route+"?key="+url.QueryEscape(key), body)
	if err != nil {
		return answer, err
	}
	if response.Status != http.StatusOK {
		return answer, fmt.Errorf("%s answered %d: %s", c.Pod.Name, response.Status, response.Body)
	}
	err = json.Unmarshal(response.Body, &answer)
	return answer, err
}

func (c *Client) mustCall(t testing.TB, route, key string, body []byte) reply {
	t.Helper()
	answer, err := c.call(route, key, body)
	check(t, route+" "+key+" in "+c.Pod.Name, err)
	return answer
}

// TryPut makes one attempt and returns Mooncake's code: 0, or a negative error.
func (c *Client) TryPut(t testing.TB, key string, value []byte) int {
	t.Helper()
	return c.mustCall(t, "/put", key, value).Code
}

// Put repeats the put until the store takes it.
func (c *Client) Put(t testing.TB, key string, value []byte) {
	t.Helper()
	Eventually(t, "a put of "+key, func() error {
		if code := c.TryPut(t, key, value); code != 0 {
			return fmt.Errorf("the store answered %d", code)
		}
		return nil
	})
}

// Get makes one attempt. It returns nothing for a miss or an error, which Mooncake does not tell apart.
func (c *Client) Get(t testing.TB, key string) []byte {
	t.Helper()
	return c.mustCall(t, "/get", key, nil).Value
}

// RequireValue waits for a hit, and fails at once on any other bytes than those wanted.
func (c *Client) RequireValue(t testing.TB, key string, want []byte) {
	t.Helper()
	Eventually(t, "a read of "+key, func() error {
		got := c.Get(t, key)
		if len(got) == 0 {
			return fmt.Errorf("it misses, and exists answers %d", c.Exists(t, key))
		}
		if !bytes.Equal(got, want) {
			t.Fatalf("%s holds %d bytes %.40q, want %d bytes %.40q", key, len(got), got, len(want), want)
		}
		return nil
	})
}

// RequireMissing waits for a definite answer, and fails if the store has the key.
func (c *Client) RequireMissing(t testing.TB, key string) {
	t.Helper()
	Eventually(t, "an answer about "+key, func() error {
		code := c.Exists(t, key)
		if code > 0 {
			t.Fatalf("%s can see %s", c.Pod.Name, key)
		} else if code < 0 {
			return fmt.Errorf("the store answered %d", code)
		}
		return nil
	})
}

// Exists returns 1, 0 or a negative error.
func (c *Client) Exists(t testing.TB, key string) int {
	t.Helper()
	return c.mustCall(t, "/exists", key, nil).Code
}

// Remove deletes a key, even one that was just read, and returns Mooncake's code.
func (c *Client) Remove(t testing.TB, key string) int {
	t.Helper()
	return c.mustCall(t, "/remove", key, nil).Code
}
