package integration

import (
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness/kubelet"
)

func TestTheCRDsGuardKeysAndElectionsWithoutTheWebhooks(t *testing.T) {
	r := newLedgerRig(t)
	r.createBackend(func(b *v1alpha1.KVCacheBackend) {
		b.Leader().ElectionBackend, b.Groups()[0].LocalDisks = v1alpha1.ElectionNone, []v1alpha1.LocalDisk{{Path: "/mnt/" + b.Name}}
	})
	r.createPool()
	r.bind("chat", "1Gi")
	env.WithoutWebhooks(t, func() {
		for field, edit := range map[string]func(*v1alpha1.KVCacheBackend){
			"leader.replicas": func(b *v1alpha1.KVCacheBackend) { b.Leader().Replicas = new(int32(2)) },
			"medium":          func(b *v1alpha1.KVCacheBackend) { b.Groups()[0].Medium = "VRAM" },
			"localDisks":      func(b *v1alpha1.KVCacheBackend) { b.Groups()[0].LocalDisks[0].Path = "/mnt/other" },
			"spec.connection": func(b *v1alpha1.KVCacheBackend) {
				b.Spec.Connection = v1alpha1.Connection{External: &v1alpha1.External{Endpoints: leaderEndpointsAt(env.NextIP())}}
			},
		} {
			_, err := env.Backends(t).TryUpdate(r.name, edit)
			admissionRefused(t, err, field)
		}
		for field, edit := range map[string]func(*v1alpha1.KVCachePoolBinding){
			"domain.name":      func(b *v1alpha1.KVCachePoolBinding) { b.Spec.Domain.Name = "other" },
			"domain.blockSize": func(b *v1alpha1.KVCachePoolBinding) { b.Spec.Domain.BlockSize = 0 },
			"domain.dtype":     func(b *v1alpha1.KVCachePoolBinding) { b.Spec.Domain.DType = "float8" },
			"poolRef.name":     func(b *v1alpha1.KVCachePoolBinding) { b.Spec.PoolRef.Name = "other" },
		} {
			_, err := r.bindings.TryUpdate("chat", edit)
			admissionRefused(t, err, field, "cannot be changed")
		}
		_, err := env.Pools(t).TryUpdate(r.name, func(p *v1alpha1.KVCachePool) { p.Spec.Backends[0] = "other" })
		admissionRefused(t, err, "spec.backends", "cannot be changed")
		admissionRefused(t, scaleBackend(t, r.name, 2), "electionBackend None")

		env.Backends(t).Update(r.name, func(b *v1alpha1.KVCacheBackend) { b.Leader().ExtraArgs = []string{"-v=1"} })
		r.bindings.Update("chat", func(b *v1alpha1.KVCachePoolBinding) { b.Spec.Quota.Ceiling = v1alpha1.Size(1 << 20) })
	})
}

func TestNoStorePodStartsBeforeItsNetworkPolicy(t *testing.T) {
	t.Parallel()
	name, policies := harness.Name("closed"), harness.Of(t, env.Kube.NetworkingV1().NetworkPolicies(harness.StoreNamespace))
	workloads := map[string]string{"leader": base.LeaderName(name), "member": base.MemberName(name, "default")}
	for _, taken := range workloads {
		policies.Create(&networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Name: taken}})
	}
	env.Backends(t).Create(harness.NewBackend(name))
	for component, taken := range workloads {
		awaitForeignReport(t, name, "NetworkPolicy", taken)
		harness.Consistently(t, time.Second, "no "+component, func() error {
			if pods := env.Pods(t, name, component); len(pods) > 0 {
				return fmt.Errorf("there is %s", pods[0].Name)
			}
			return nil
		})
		policies.Delete(taken)
	}
	env.Backends(t).AwaitReady(name)
}

// mutateDeployments installs a webhook that annotates the Pod template of one backend's Deployment.
func mutateDeployments(t *testing.T, backend string) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		_ = json.NewDecoder(r.Body).Decode(&review)
		review.Response = &admissionv1.AdmissionResponse{
			UID: review.Request.UID, Allowed: true, PatchType: new(admissionv1.PatchTypeJSONPatch),
			Patch: []byte(`[{"op": "add", "path": "/spec/template/metadata/labels/mesh", "value": "on"}]`),
		}
		_ = json.NewEncoder(w).Encode(review)
	}))
	t.Cleanup(server.Close)
	harness.Of(t, env.Kube.AdmissionregistrationV1().MutatingWebhookConfigurations()).Create(&registrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: backend},
		Webhooks: []registrationv1.MutatingWebhook{{
			Name: "mesh.example.com", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(registrationv1.SideEffectClassNone),
			ClientConfig:   registrationv1.WebhookClientConfig{URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})},
			ObjectSelector: &metav1.LabelSelector{MatchLabels: map[string]string{v1alpha1.LabelBackend: backend}},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Create, registrationv1.Update},
				Rule:       registrationv1.Rule{APIGroups: []string{"apps"}, APIVersions: []string{"v1"}, Resources: []string{"deployments"}},
			}},
		}},
	})
	harness.Eventually(t, "the webhook to be in force", func() error {
		trial, err := env.Kube.AppsV1().Deployments(harness.StoreNamespace).Update(t.Context(),
			teardownDeployments(t).Get(base.LeaderName(backend)), metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}})
		if err == nil && trial.Spec.Template.Labels["mesh"] == "" {
			return errors.New("it changed nothing")
		}
		return err
	})
}

func TestScalingKeepsTheLeaderBesideAWebhookThatCameLater(t *testing.T) {
	t.Parallel()
	f := newLeaderFixture(t, v1alpha1.ElectionSupervisor, 1)
	leader := f.settle()
	mutateDeployments(t, f.name)
	for _, replicas := range []int{3, 2} {
		harness.Must(t, scaleBackend(t, f.name, replicas))
		f.settle()
		f.requireStillLeads(leader)
	}
}

func TestAnEditWarnsOfHarmAndOnlyOfHarm(t *testing.T) {
	t.Parallel()
	name := membersBackend(t, "harm", membersThatMoveNothing)
	image := env.Backends(t).Get(name).Spec.Image
	env.Kubelet.Inject(t, name, kubelet.OnImage("typo", kubelet.Fault{PullError: "no such image"}))
	if got := editWarnings(t, name, func(b *v1alpha1.KVCacheBackend) { b.Spec.Image = "typo" }, "restarts the members"); strings.Contains(got, "leader") {
		t.Errorf("a new image warns %q", got)
	}
	env.Backends(t).AwaitCondition(name, v1alpha1.ConditionRolloutComplete, metav1.ConditionFalse, "ImagePullFailed")
	if got := editWarnings(t, name, func(b *v1alpha1.KVCacheBackend) { b.Spec.Image = image }); got != "" {
		t.Errorf("the way back warns %q", got)
	}
	env.Backends(t).AwaitReady(name)
	members := membersLiving(t, name)
	avoided := corev1.NodeSelectorRequirement{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpNotIn, Values: []string{env.Pods(t, name, "member")[0].Spec.NodeName}}
	if got := editWarnings(t, name, func(b *v1alpha1.KVCacheBackend) {
		b.Groups()[0].Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{avoided}}},
		}}}
	}, "stops 1 of its 3 members"); strings.Contains(got, "restarts") {
		t.Errorf("an affinity that rules out one node warns %q", got)
	}
	harness.Eventually(t, "one member to stop", func() error {
		if left := len(env.Pods(t, name, "member")); left != 2 {
			return fmt.Errorf("%d are left", left)
		}
		return membersKept(t, name, members, 2)()
	})
	editWarnings(t, name, func(b *v1alpha1.KVCacheBackend) { b.Groups()[0].NodeSelector = map[string]string{"pool": "mistyped"} },
		"matches 0 nodes, and stops 2 of its 2 members")
}

// storeWithoutTheRules creates a backend while its CRD lacks the rule on the leader.
func storeWithoutTheRules(t *testing.T, backend *v1alpha1.KVCacheBackend) {
	const leader = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/connection/properties/managed/properties/leader"
	edit := func(patch string, admitted bool) {
		_, err := env.Dynamic.Resource(apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions")).Patch(t.Context(),
			v1alpha1.ResourceBackends+"."+v1alpha1.GroupName, types.JSONPatchType, fmt.Appendf(nil, patch, leader+"/x-kubernetes-validations/0/rule"), metav1.PatchOptions{})
		harness.Must(t, err)
		probe := backend.DeepCopy()
		probe.Name = "probe"
		harness.Eventually(t, "the CRD's change", func() error {
			if _, err := env.KV.KVCacheV1alpha1().KVCacheBackends().Create(t.Context(), probe, admissionDryRun); (err == nil) != admitted {
				return errors.Join(errors.New("it is not in force"), err)
			}
			return nil
		})
	}
	// The rule waits in an annotation.
	edit(`[{"op": "add", "path": "/metadata/annotations/rule", "value": ""}, {"op": "copy", "from": %q, "path": "/metadata/annotations/rule"},
		{"op": "replace", "path": %[1]q, "value": "true || oldSelf.hasValue()"}]`, true)
	env.Backends(t).Create(backend)
	edit(`[{"op": "copy", "from": "/metadata/annotations/rule", "path": %q}]`, false)
}
