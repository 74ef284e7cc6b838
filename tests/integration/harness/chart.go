package harness

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness/process"
)

// installChart applies all of the chart but its Deployment, whose place the operator's process takes.
func (e *Env) installChart(ctx context.Context, source string) error {
	tools, err := process.Tools("helm")
	if err != nil {
		return err
	}
	manifest, err := process.Output(filepath.Join(tools, "helm"), "template", OperatorName, filepath.Join(source, "manifests", "chart"),
		"--namespace="+Namespace, "--set=createNamespace=true,store.podSecurity=privileged")
	if err != nil {
		return err
	}
	objects, err := Decode(manifest)
	if err != nil {
		return err
	}
	for _, object := range objects {
		switch object.GetKind() {
		case "Deployment":
		case "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration":
			e.webhooks[object.GetKind()] = object
		default:
			resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
			objects := e.Dynamic.Resource(resource).Namespace(object.GetNamespace())
			if _, err := objects.Apply(ctx, object.GetName(), object, metav1.ApplyOptions{FieldManager: "helm", Force: true}); err != nil {
				return fmt.Errorf("apply the chart's %s %s: %w", object.GetKind(), object.GetName(), err)
			}
		}
	}
	return errors.Join(e.createWebhooks(ctx), e.awaitKinds(ctx), e.issueOperatorToken(ctx))
}

// Upgrade replaces the chart and the operator of Options.Release by this checkout's, which gets extra flags.
func (e *Env) Upgrade(tb testing.TB, args ...string) {
	tb.Helper()
	binary, err := e.Build("kvcache-operator")
	Must(tb, err)
	e.Operator.Stop(tb)
	e.deleteWebhooks(tb)
	Must(tb, e.installChart(tb.Context(), e.Root))
	e.binary, e.Operator.args = binary, append(e.Operator.args, args...)
	e.Operator.Start(tb)
	e.Operator.AwaitActive(tb)
}

func (e *Env) awaitKinds(ctx context.Context) error {
	return poll(ctx, Timeout, func() error {
		kinds, all := e.KV.KVCacheV1alpha1(), metav1.ListOptions{}
		_, backends := kinds.KVCacheBackends().List(ctx, all)
		_, pools := kinds.KVCachePools().List(ctx, all)
		_, bindings := kinds.KVCachePoolBindings("").List(ctx, all)
		return errors.Join(backends, pools, bindings)
	})
}

func (e *Env) issueOperatorToken(ctx context.Context) error {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: ptr.To(int64(24 * time.Hour / time.Second))}}
	issued, err := e.Kube.CoreV1().ServiceAccounts(Namespace).CreateToken(ctx, OperatorName, request, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	e.OperatorConfig = rest.CopyConfig(e.Config)
	e.OperatorConfig.BearerToken = issued.Status.Token
	e.operatorKubeconfig, err = e.plane.WriteKubeconfig("operator", issued.Status.Token)
	return err
}

// Create sends an object of any kind to the API server as it is, unknown fields included.
func (e *Env) Create(ctx context.Context, object *unstructured.Unstructured, options metav1.CreateOptions) (*unstructured.Unstructured, error) {
	resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
	return e.Dynamic.Resource(resource).Namespace(object.GetNamespace()).Create(ctx, object, options)
}

// Decode splits YAML documents into objects.
func Decode(manifest []byte) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	for decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(manifest)); ; {
		var object *unstructured.Unstructured
		switch err := decoder.Decode(&object); {
		case errors.Is(err, io.EOF):
			return objects, nil
		case err != nil:
			return nil, err
		case object != nil:
			objects = append(objects, object)
		}
	}
}
