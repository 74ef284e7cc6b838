package harness

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// createWebhooks creates the chart's two configurations with the operator's address in place of its Service.
func (e *Env) createWebhooks(ctx context.Context) error {
	var mutating admissionv1.MutatingWebhookConfiguration
	var validating admissionv1.ValidatingWebhookConfiguration
	convert := runtime.DefaultUnstructuredConverter.FromUnstructured
	if err := errors.Join(
		convert(e.webhooks["MutatingWebhookConfiguration"].Object, &mutating),
		convert(e.webhooks["ValidatingWebhookConfiguration"].Object, &validating),
	); err != nil {
		return err
	}
	redirect := func(config *admissionv1.WebhookClientConfig) {
		*config = admissionv1.WebhookClientConfig{URL: ptr.To("https://" + e.Operator.WebhookAddress + *config.Service.Path)}
	}
	for i := range mutating.Webhooks {
		redirect(&mutating.Webhooks[i].ClientConfig)
	}
	for i := range validating.Webhooks {
		redirect(&validating.Webhooks[i].ClientConfig)
	}
	api := e.Kube.AdmissionregistrationV1()
	_, mutatingErr := api.MutatingWebhookConfigurations().Create(ctx, &mutating, metav1.CreateOptions{})
	_, validatingErr := api.ValidatingWebhookConfigurations().Create(ctx, &validating, metav1.CreateOptions{})
	return errors.Join(mutatingErr, validatingErr)
}

// WithoutWebhooks runs a function while the API server calls no webhook. The operator keeps running.
// The test must not call t.Parallel.
func (e *Env) WithoutWebhooks(tb testing.TB, run func()) {
	tb.Helper()
	ctx := context.Background()
	e.deleteWebhooks(tb)
	defer func() {
		Must(tb, e.createWebhooks(ctx))
		Eventually(tb, "the webhooks to be in force", func() error { return e.webhooksInForce(ctx) })
	}()
	Eventually(tb, "the webhooks to be gone", func() error {
		stored, err := e.tryReservedFlag(ctx)
		if err == nil && stored.Spec.Image != "" {
			return errors.New("the image is still defaulted")
		}
		return err
	})
	run()
}

// webhooksInForce passes once the API server reaches the validating webhook, and the mutating one before it.
func (e *Env) webhooksInForce(ctx context.Context) error {
	if _, err := e.tryReservedFlag(ctx); err == nil || !strings.Contains(err.Error(), "rpc_port") {
		return errors.Join(errors.New("a reserved flag was not refused"), err)
	}
	stored, err := e.KV.KVCacheV1alpha1().KVCacheBackends().Create(ctx, NewBackend("probe"), dryRun)
	if err == nil && stored.Spec.Image == "" {
		return fmt.Errorf("backend %s got no default image", stored.Name)
	}
	return err
}

var dryRun = metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}

func (e *Env) tryReservedFlag(ctx context.Context) (*v1alpha1.KVCacheBackend, error) {
	backend := NewBackend("probe")
	backend.Leader().ExtraArgs = []string{"-rpc_port=1"}
	return e.KV.KVCacheV1alpha1().KVCacheBackends().Create(ctx, backend, dryRun)
}

func (e *Env) deleteWebhooks(tb testing.TB) {
	tb.Helper()
	ctx, api := context.Background(), e.Kube.AdmissionregistrationV1()
	Must(tb, api.MutatingWebhookConfigurations().Delete(ctx, OperatorName, metav1.DeleteOptions{}))
	Must(tb, api.ValidatingWebhookConfigurations().Delete(ctx, OperatorName, metav1.DeleteOptions{}))
}
