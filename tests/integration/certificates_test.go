package integration

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"log/slog"
	"net"
	"sync"
	"testing"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness"
	"github.com/kvcache-operator/kvcache-operator/webhook/certs"
)

const certificatesSecret = "kvcache-operator-webhook-ca"

// certificatesAdmit passes if the API server gets an answer from both webhooks.
func certificatesAdmit(ctx context.Context) error {
	_, err := env.KV.KVCacheV1alpha1().KVCacheBackends().Create(ctx, admissionBackend(""), admissionDryRun)
	return err
}

// certificatesBundle is what the validating webhook of a configuration trusts.
func certificatesBundle(t *testing.T, configuration string) []byte {
	return harness.Of(t, env.Kube.AdmissionregistrationV1().ValidatingWebhookConfigurations()).Get(configuration).Webhooks[0].ClientConfig.CABundle
}

func certificatesRoots(t *testing.T, configuration string) *x509.CertPool {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certificatesBundle(t, configuration))
	return roots
}

func TestCertificatesHealWithoutDroppingARequest(t *testing.T) {
	secrets := harness.Of(t, env.Kube.CoreV1().Secrets(harness.Namespace))
	// The API server keeps its connections, so each round also shakes hands afresh.
	serves := func() error {
		dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: harness.Timeout}, Config: &tls.Config{RootCAs: certificatesRoots(t, harness.OperatorName)}}
		connection, err := dialer.DialContext(t.Context(), "tcp", env.Operator.WebhookAddress)
		if err != nil {
			return err
		}
		return errors.Join(connection.Close(), certificatesAdmit(t.Context()))
	}
	for name, damage := range map[string]func(){
		"corrupt": func() { secrets.Update(certificatesSecret, func(s *corev1.Secret) { s.Data["ca.key"] = []byte("x") }) },
		"deleted": func() { secrets.Delete(certificatesSecret) },
	} {
		former := secrets.Get(certificatesSecret).Data["ca.crt"]
		damage()
		secrets.Await(certificatesSecret, "a published CA in place of the "+name+" one", func(s *corev1.Secret) error {
			harness.Must(t, serves())
			if ca := s.Data["ca.crt"]; bytes.Equal(ca, former) || !bytes.Contains(certificatesBundle(t, harness.OperatorName), ca) {
				return errors.New("not yet")
			}
			return nil
		})
		harness.Must(t, serves())
	}

	api := env.Kube.AdmissionregistrationV1()
	mutating := harness.Of(t, api.MutatingWebhookConfigurations())
	mutating.Update(harness.OperatorName, func(c *admissionregistrationv1.MutatingWebhookConfiguration) {
		for i := range c.Webhooks {
			c.Webhooks[i].ClientConfig.CABundle = nil
		}
	})
	harness.Of(t, api.ValidatingWebhookConfigurations()).Update(harness.OperatorName, func(c *admissionregistrationv1.ValidatingWebhookConfiguration) {
		c.Webhooks[0].ClientConfig.CABundle = []byte("not a certificate")
	})
	// The API server may answer from the configuration that it had before, so wait for the new one too.
	harness.Eventually(t, "the wiped bundles to heal", func() error {
		for _, hook := range mutating.Get(harness.OperatorName).Webhooks {
			if len(hook.ClientConfig.CABundle) == 0 {
				return errors.New(hook.Name + " has no bundle")
			}
		}
		return serves()
	})
}

// The replicas here are managers in this process, with their own Secret, idle webhooks and a fake clock.
func TestCertificatesConvergeWhenReplicasStartAtOnceAndWhenTheyHaveExpired(t *testing.T) {
	t.Parallel()
	name, api := harness.Name("certificates"), env.Kube.AdmissionregistrationV1()
	meta, none := metav1.ObjectMeta{Name: name}, new(admissionregistrationv1.SideEffectClassNone)
	client := admissionregistrationv1.WebhookClientConfig{URL: new("https://127.0.0.1:1")}
	harness.Of(t, api.MutatingWebhookConfigurations()).Create(&admissionregistrationv1.MutatingWebhookConfiguration{
		ObjectMeta: meta,
		Webhooks:   []admissionregistrationv1.MutatingWebhook{{Name: "idle.example.com", ClientConfig: client, SideEffects: none, AdmissionReviewVersions: []string{"v1"}}},
	})
	harness.Of(t, api.ValidatingWebhookConfigurations()).Create(&admissionregistrationv1.ValidatingWebhookConfiguration{
		ObjectMeta: meta,
		Webhooks:   []admissionregistrationv1.ValidatingWebhook{{Name: "idle.example.com", ClientConfig: client, SideEffects: none, AdmissionReviewVersions: []string{"v1"}}},
	})

	clock, config := clocktesting.NewFakeClock(time.Now()), certs.Config{Namespace: "default", Secret: name, Configuration: name, Hosts: []string{"webhook"}}
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	replicas := make([]*certs.Manager, 4)
	for i := range replicas {
		replicas[i] = certs.NewManager(config, env.Kube, clock, slog.New(slog.DiscardHandler))
		running.Go(func() { replicas[i].Run(t.Context()) })
	}
	trusted := func() error {
		clock.Step(time.Second) // Lets the losers of a race retry.
		for _, replica := range replicas {
			if err := replica.Ready(); err != nil {
				return err
			}
			cert, err := replica.GetCertificate(nil)
			harness.Must(t, err)
			if _, err := cert.Leaf.Verify(x509.VerifyOptions{Roots: certificatesRoots(t, name), DNSName: "webhook", CurrentTime: clock.Now()}); err != nil {
				return err
			}
		}
		if count := bytes.Count(certificatesBundle(t, name), []byte("BEGIN")); count != 1 {
			t.Fatalf("the replicas published %d CAs", count)
		}
		return nil
	}
	harness.Eventually(t, "all replicas to be trusted", trusted)
	clock.Step(2 * 365 * 24 * time.Hour)
	harness.Eventually(t, "all replicas to be trusted two years on", trusted)
}
