// Package manifests holds no code, only the tests of the chart.
package manifests

import (
	"bytes"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness/process"
)

const everything = "--set=monitoring.serviceMonitor.enabled=true,monitoring.rules.enabled=true,monitoring.dashboard.enabled=true," +
	"monitoring.podMonitors.enabled=true,createNamespace=true,image.dockerConfigJSON=secret"

func run(t *testing.T, tool string, args ...string) ([]byte, error) {
	t.Helper()
	tools, err := process.Tools(tool)
	harness.Must(t, err)
	return process.Output(filepath.Join(tools, tool), args...)
}

func tryRender(t *testing.T, args ...string) ([]byte, error) {
	t.Helper()
	return run(t, "helm", append([]string{"template", "kvcache-operator", "chart", "--namespace=kvcache-system"}, args...)...)
}

func render(t *testing.T, args ...string) []byte {
	t.Helper()
	manifest, err := tryRender(t, args...)
	harness.Must(t, err)
	return manifest
}

// ofKind decodes the objects of one kind, of which there must be at least one.
func ofKind[T any](t *testing.T, manifest []byte, kind string) []T {
	t.Helper()
	var objects []T
	for document := range bytes.SplitSeq(manifest, []byte("\n---\n")) {
		var header metav1.TypeMeta
		harness.Must(t, yaml.Unmarshal(document, &header))
		if header.Kind == kind {
			var object T
			harness.Must(t, yaml.Unmarshal(document, &object))
			objects = append(objects, object)
		}
	}
	if len(objects) == 0 {
		t.Fatalf("the chart renders no %s", kind)
	}
	return objects
}

func TestTheChartRendersTheSameTwiceAndHoldsNoCertificate(t *testing.T) {
	t.Parallel()
	first := render(t, everything)
	if !bytes.Equal(first, render(t, everything)) {
		t.Error("two renderings differ")
	}
	if bytes.Contains(first, []byte("caBundle")) {
		t.Error("the chart sets caBundle, which the operator owns")
	}
}

func TestMistakenValuesAreRefusedByName(t *testing.T) {
	t.Parallel()
	for value, want := range map[string]string{
		"replicaCount=3":                 "replicaCount",
		"replicas=two":                   "replicas",
		"store.podSecurity=strict":       "podSecurity",
		"store.namespace=Stores":         "namespace",
		"store.namespace=kvcache-system": "choose two",
		"image.digest=latest":            "digest",
		"webhook.port=8080":              "port",
		"webhook.injectFailurePolicy=no": "injectFailurePolicy",
	} {
		if _, err := tryRender(t, "--set="+value); err == nil || !strings.Contains(strings.ReplaceAll(err.Error(), "--set="+value, ""), want) {
			t.Errorf("%s: got %v, want an error that mentions %q", value, err, want)
		}
	}
}

func TestOnlyInjectionCanBeToldToFailOpen(t *testing.T) {
	t.Parallel()
	for value, want := range map[string][]string{"null": nil, "Fail": nil, "Ignore": {"inject.kvcache-operator.io"}} {
		var open []string
		manifest := render(t, "--set=webhook.injectFailurePolicy="+value)
		for _, hook := range ofKind[admissionv1.MutatingWebhookConfiguration](t, manifest, "MutatingWebhookConfiguration")[0].Webhooks {
			if *hook.FailurePolicy == admissionv1.Ignore {
				open = append(open, hook.Name)
			}
		}
		if !slices.Equal(open, want) {
			t.Errorf("with %s, %v fail open", value, open)
		}
	}
}

func TestPullSecretsReachTheOperatorAndTheSupervisor(t *testing.T) {
	t.Parallel()
	manifest := render(t, "--set=image.dockerConfigJSON=secret,image.pullSecrets={own},image.repository=registry.example/op,image.tag=v1")

	var namespaces []string
	for _, secret := range ofKind[corev1.Secret](t, manifest, "Secret") {
		if secret.Name == "kvcache-operator-pull" && string(secret.Data[corev1.DockerConfigJsonKey]) == "secret" {
			namespaces = append(namespaces, secret.Namespace)
		}
	}
	if !slices.Equal(namespaces, []string{harness.Namespace, harness.StoreNamespace}) {
		t.Errorf("the pull Secret is in %v, want both namespaces", namespaces)
	}
	pod := ofKind[appsv1.Deployment](t, manifest, "Deployment")[0].Spec.Template.Spec
	if want := []corev1.LocalObjectReference{{Name: "own"}, {Name: "kvcache-operator-pull"}}; !slices.Equal(pod.ImagePullSecrets, want) {
		t.Errorf("the operator pulls with %v, want %v", pod.ImagePullSecrets, want)
	}
	for _, want := range []string{"--supervisor-image=registry.example/op:v1", "--supervisor-pull-secrets=own,kvcache-operator-pull"} {
		if args := pod.Containers[0].Args; !slices.Contains(args, want) {
			t.Errorf("the operator's flags %v lack %s", args, want)
		}
	}
}

func TestClusterWideRightsNeitherWriteWorkloadsNorReadSecrets(t *testing.T) {
	t.Parallel()
	for _, role := range ofKind[rbacv1.ClusterRole](t, render(t), "ClusterRole") {
		for _, rule := range role.Rules {
			reads := !slices.ContainsFunc(rule.Verbs, func(verb string) bool { return verb != "get" && verb != "list" && verb != "watch" })
			switch {
			case slices.Equal(rule.APIGroups, []string{"kvcache-operator.io"}):
			case slices.Equal(rule.ResourceNames, []string{harness.OperatorName}):
			case reads && len(rule.Resources) == 1 && slices.Contains([]string{"pods", "nodes", "namespaces"}, rule.Resources[0]):
			default:
				t.Errorf("%s grants %v on %v in every namespace", role.Name, rule.Verbs, rule.Resources)
			}
		}
	}
}

func TestTheOperatorTakesAnAssignedUserOrLeavesItToThePlatform(t *testing.T) {
	t.Parallel()
	podWith := func(value string) corev1.PodSpec {
		return ofKind[appsv1.Deployment](t, render(t, "--set-json="+value), "Deployment")[0].Spec.Template.Spec
	}
	if user := *podWith("runAsUser=1000700001").SecurityContext.RunAsUser; user != 1000700001 {
		t.Errorf("it runs as %d", user)
	}
	if pod := podWith("platformAssignsUser=true"); pod.SecurityContext.RunAsUser != nil || !slices.Contains(pod.Containers[0].Args, "--platform-assigns-user") {
		t.Errorf("it runs with %v and %v", pod.SecurityContext, pod.Containers[0].Args)
	}
}
