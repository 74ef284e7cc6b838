//go:build upgrade

package upgrade

import (
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/engine"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness/kubelet"
)

func unelected(b *v1alpha1.KVCacheBackend) {
	b.Leader().ElectionBackend, b.Leader().MultiTenancy = v1alpha1.ElectionNone, new(false)
}

func supervised(b *v1alpha1.KVCacheBackend) { b.Leader().ElectionBackend = v1alpha1.ElectionSupervisor }

func customized(b *v1alpha1.KVCacheBackend) {
	b.Spec.Image, b.Spec.ImagePullSecrets = "localhost/mooncake", []corev1.LocalObjectReference{{Name: "pull"}}
	b.Leader().MemberAddressing, b.Leader().AllocationStrategy = v1alpha1.AddressingLease, v1alpha1.AllocationRandom
	for _, settings := range []*v1alpha1.PodSettings{&b.Leader().PodSettings, &b.Groups()[0].PodSettings} {
		settings.ExtraArgs, settings.Tolerations = []string{"-v=1"}, []corev1.Toleration{{Key: "cache", Operator: corev1.TolerationOpExists}}
		settings.ExtraEnv = []corev1.EnvVar{
			{Name: "MC_RPC_TIMEOUT_MS", Value: "9000"},
			{Name: "NODE", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "spec.nodeName"}}},
		}
		settings.Resources = &corev1.ResourceRequirements{Limits: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("4G")}}
		settings.PodMetadata = &v1alpha1.PodMetadata{Labels: map[string]string{"team": "ml"}, Annotations: map[string]string{"karpenter.sh/do-not-disrupt": "false"}}
	}
}

func onDisk(b *v1alpha1.KVCacheBackend) {
	supervised(b)
	b.Leader().ExtraArgs, b.Managed().ScaleIn = []string{"-client_ttl=20"}, &v1alpha1.ScaleIn{GracePeriodSeconds: 30}
	b.Groups()[0].LocalDisks = []v1alpha1.LocalDisk{{Path: "/mnt/" + b.Name, Capacity: new(resource.MustParse("1Ti"))}}
}

func onAFabric(b *v1alpha1.KVCacheBackend) {
	b.Spec.Transport = &v1alpha1.Transport{Protocol: v1alpha1.ProtocolRDMA, DeviceResource: "rdma/hca"}
	b.Groups()[0].SecurityContext = &corev1.SecurityContext{Capabilities: &corev1.Capabilities{Add: []corev1.Capability{"NET_RAW"}}}
}

func onAnAccelerator(b *v1alpha1.KVCacheBackend) {
	group := &b.Groups()[0]
	group.Medium, group.Transport = v1alpha1.MediumVRAM, &v1alpha1.Transport{Protocol: v1alpha1.ProtocolROCM}
	group.HostPaths = []v1alpha1.HostPath{{Path: "/opt/driver", ReadOnly: true}}
}

func keepingTheCache(b *v1alpha1.KVCacheBackend) {
	onDisk(b)
	b.Leader().Handover, b.Leader().Replicas, b.Managed().DiskWrites = v1alpha1.HandoverKeepCache, new(int32(2)), v1alpha1.DiskWritesAlways
}

func setEnv(value string) func(*v1alpha1.KVCacheBackend) {
	return func(b *v1alpha1.KVCacheBackend) {
		b.Groups()[0].ExtraEnv = []corev1.EnvVar{{Name: "EDITED", Value: value}}
	}
}

// settled expects harmless edits to stay harmless, and the next restart to bring the present templates.
func settled(spec func(*v1alpha1.KVCacheBackend)) scenario {
	return func(c cluster, name string) func(cluster) {
		c.create(name, spec)
		return func(c cluster) {
			before := c.state(name)
			shown := c.editToReady(name, func(b *v1alpha1.KVCacheBackend) { b.Groups()[0].MaxUnavailable = new(intstr.FromInt32(2)) })
			c.require(name, before)
			if !shown.Status.Groups[0].TemplateBehind || !shown.Status.Leader.Updated {
				c.t.Errorf("the group is %+v, and the leader %+v", shown.Status.Groups[0], shown.Status.Leader)
			}
			c.editToReady(name, func(b *v1alpha1.KVCacheBackend) {
				setEnv("1")(b)
				b.Leader().ExtraEnv = b.Groups()[0].ExtraEnv
			})
			if shown := c.Backends(c.t).AwaitReady(name).Status; shown.Groups[0].TemplateBehind || shown.Leader.TemplateBehind {
				c.t.Errorf("after a restart the group is %+v, and the leader %+v", shown.Groups[0], shown.Leader)
			}
		}
	}
}

// mutated runs under a webhook that points its workloads at a mirror.
func mutated(c cluster, name string) func(cluster) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		_ = json.NewDecoder(r.Body).Decode(&review)
		review.Response = &admissionv1.AdmissionResponse{
			UID: review.Request.UID, Allowed: true, PatchType: new(admissionv1.PatchTypeJSONPatch),
			Patch: []byte(`[{"op": "add", "path": "/spec/template/spec/containers/0/image", "value": "localhost/mirror:1"},
				{"op": "add", "path": "/spec/template/metadata/labels/mesh", "value": "on"}]`),
		}
		_ = json.NewEncoder(w).Encode(review)
	}))
	c.t.Cleanup(server.Close)
	harness.Of(c.t, c.Kube.AdmissionregistrationV1().MutatingWebhookConfigurations()).Create(&registrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Webhooks: []registrationv1.MutatingWebhook{{
			Name: "mirror.example.com", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(registrationv1.SideEffectClassNone),
			ClientConfig:   registrationv1.WebhookClientConfig{URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})},
			ObjectSelector: &metav1.LabelSelector{MatchLabels: map[string]string{v1alpha1.LabelBackend: name}},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Create, registrationv1.Update},
				Rule:       registrationv1.Rule{APIGroups: []string{"apps"}, APIVersions: []string{"v1"}, Resources: []string{"deployments", "daemonsets"}},
			}},
		}},
	})
	c.AwaitQuiet(c.t, name, time.Second)
	afterwards := settled(onDisk)(c, name)
	if image := c.Pods(c.t, name, "member")[0].Spec.Containers[0].Image; image != "localhost/mirror:1" {
		c.t.Fatalf("the webhook has left the image %s", image)
	}
	return afterwards
}

// halfRolledOut has one member of an edit that cannot start. Undoing it must spare the others.
func halfRolledOut(c cluster, name string) func(cluster) {
	c.create(name, onDisk, setEnv("good"))
	c.Kubelet.Inject(c.t, name, kubelet.When(func(pod *corev1.Pod) bool {
		return slices.Contains(pod.Spec.Containers[0].Env, corev1.EnvVar{Name: "EDITED", Value: "bad"})
	}, kubelet.Fault{PullError: "no such image"}))
	c.edit(name, setEnv("bad"), v1alpha1.ConditionMembersUpdated, metav1.ConditionFalse, "ImagePullFailed")
	return func(c cluster) {
		serving := slices.DeleteFunc(c.Pods(c.t, name, "member"), func(pod corev1.Pod) bool { return pod.Status.Phase != corev1.PodRunning })
		c.editToReady(name, setEnv("good"))
		now := c.state(name)
		if len(serving) == 0 || slices.ContainsFunc(serving, func(pod corev1.Pod) bool { return now[pod.Name] == "" }) {
			c.t.Errorf("some of the %d members that the edit had not reached were restarted", len(serving))
		}
	}
}

// stoppedAtAStandby is the same for the leader.
func stoppedAtAStandby(c cluster, name string) func(cluster) {
	setImage := func(image string) func(*v1alpha1.KVCacheBackend) {
		return func(b *v1alpha1.KVCacheBackend) { b.Spec.Image = image }
	}
	c.create(name, supervised, setImage("localhost/good:1"))
	before := c.state(name)
	c.Kubelet.Inject(c.t, name, kubelet.OnImage("localhost/typo:1", kubelet.Fault{PullError: "no such image"}))
	c.edit(name, setImage("localhost/typo:1"), v1alpha1.ConditionRolloutComplete, metav1.ConditionFalse, "ImagePullFailed")
	return func(c cluster) {
		c.editToReady(name, setImage("localhost/good:1"))
		c.require(name, before)
	}
}

// bind returns the namespace of a new Binding, chat.
func (c cluster) bind(pool, domain string) string {
	c.t.Helper()
	binding := harness.NewBinding(c.CreateNamespace(c.t), "chat", pool, "64Mi")
	binding.Spec.Domain.Name = domain
	c.Bindings(c.t, binding.Namespace).Create(binding)
	return binding.Namespace
}

func enginePod(engine string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: strings.ToLower(engine), Labels: map[string]string{v1alpha1.LabelInject: "true"},
			Annotations: map[string]string{v1alpha1.AnnotationBinding: "chat", v1alpha1.AnnotationEngine: engine},
		},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "localhost/engine", Args: []string{"serve"}}}},
	}
}

// withALedger has a holder with keys, an older rival whose pool came late, and a retired domain.
func withALedger(c cluster, name string) func(cluster) {
	c.create(name, onDisk)
	rival := c.bind(name+"-late", "wanted")
	c.Pools(c.t).Create(harness.NewPool(name, name, "1Gi"))
	c.AwaitQuiet(c.t, name, time.Second)
	holder, gone := c.bind(name, "wanted"), c.bind(name, "retired")
	c.Bindings(c.t, holder).AwaitReady("chat")
	c.Bindings(c.t, gone).AwaitReady("chat")
	_, master := c.AwaitMaster(c.t, name)
	harness.Must(c.t, errors.Join(master.Write("wanted", 1000), master.Write("retired", 1000)))
	c.Pools(c.t).Create(harness.NewPool(name+"-late", name, "1Gi"))
	c.Bindings(c.t, gone).Delete("chat")
	c.Bindings(c.t, gone).AwaitGone("chat")
	c.Bindings(c.t, rival).AwaitCondition("chat", v1alpha1.ConditionDomainExclusive, metav1.ConditionFalse, "DomainTaken")
	harness.Of(c.t, c.Kube.CoreV1().Pods(holder)).Create(enginePod("Generic"))
	stored := c.Backends(c.t).Get(name).Status.Ledger
	return func(c cluster) {
		claims := []v1alpha1.Claim{c.Bindings(c.t, holder).AwaitReady("chat").Status.Claim, c.Bindings(c.t, rival).Get("chat").Status.Claim}
		if !slices.Equal(claims, []v1alpha1.Claim{v1alpha1.ClaimHeld, v1alpha1.ClaimRefused}) || master.Used("wanted") != 1000 || len(master.Purged()) > 0 {
			c.t.Errorf("the claims are %v, and the holder has %d bytes", claims, master.Used("wanted"))
		}
		if shown := c.Backends(c.t).Get(name).Status; len(stored.Retired) != 1 || !reflect.DeepEqual(shown.Ledger, stored) || !shown.LedgerSaved {
			c.t.Errorf("the ledger was %+v, and is %+v", stored, shown.Ledger)
		}
	}
}

func paused(b *v1alpha1.KVCacheBackend) { b.Managed().Updates = &v1alpha1.Updates{Paused: true} }

// held has an edit of tenancy and transport that waits, under engines that were injected before it.
func held(c cluster, name string) func(cluster) {
	c.create(name, unelected, paused)
	c.Pools(c.t).Create(harness.NewPool(name, name, "1Gi"))
	team := c.bind(name, "first")
	c.Bindings(c.t, team).AwaitReady("chat")
	for _, engine := range []string{"Generic", "vLLM", "LMCache"} {
		harness.Of(c.t, c.Kube.CoreV1().Pods(team)).Create(enginePod(engine))
	}
	c.edit(name, func(b *v1alpha1.KVCacheBackend) {
		b.Leader().MultiTenancy, b.Spec.Transport.Protocol = new(true), v1alpha1.ProtocolCANN
	}, v1alpha1.ConditionRolloutComplete, metav1.ConditionFalse, v1alpha1.ReasonUpdateHeld)
	return func(c cluster) {
		c.Bindings(c.t, team).AwaitReady("chat")
		offered, err := c.Kube.CoreV1().Pods(team).Create(c.t.Context(), enginePod("SGLang"), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		harness.Must(c.t, err)
		if got := engine.InjectedInto(offered); got.Protocol != "tcp" || got.Tenant != "" {
			c.t.Errorf("a new Pod gets %s", got)
		}
		c.editToReady(name, func(b *v1alpha1.KVCacheBackend) { b.Managed().Updates = nil })
		message := c.Bindings(c.t, team).AwaitCondition("chat", v1alpha1.ConditionReady, metav1.ConditionFalse, "RestartNeeded").Status.PhaseMessage
		if want := fmt.Sprintf("tenant and transport changed after these Pods were injected: %s/generic, %[1]s/lmcache, %[1]s/vllm.", team); !strings.Contains(message, want) {
			c.t.Errorf("the Binding says %q", message)
		}
	}
}

// heldAndUndone withdraws, after the upgrade, an edit that was held before it.
func heldAndUndone(c cluster, name string) func(cluster) {
	c.create(name, onDisk, customized, paused)
	before, spec := c.state(name), c.Backends(c.t).Get(name).Spec
	c.edit(name, func(b *v1alpha1.KVCacheBackend) {
		b.Leader().ExtraEnv, b.Groups()[0].ExtraEnv = nil, nil
	}, v1alpha1.ConditionMembersUpdated, metav1.ConditionFalse, v1alpha1.ReasonUpdateHeld)
	return func(c cluster) {
		for _, condition := range []string{v1alpha1.ConditionRolloutComplete, v1alpha1.ConditionMembersUpdated} {
			c.Backends(c.t).AwaitCondition(name, condition, metav1.ConditionFalse, v1alpha1.ReasonUpdateHeld)
		}
		c.editToReady(name, func(b *v1alpha1.KVCacheBackend) { b.Spec = spec; b.Managed().Updates = nil })
		c.require(name, before)
	}
}
