package certs

import (
	"crypto/x509"
	"errors"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	clocktesting "k8s.io/utils/clock/testing"
)

var testConfig = Config{Namespace: "system", Secret: "ca", Configuration: "operator", Hosts: []string{"webhook.system.svc", "127.0.0.1"}}

// cluster is a fake API server on a fake clock. Races between replicas are tested on a real one.
type cluster struct {
	*testing.T
	client *fake.Clientset
	clock  *clocktesting.FakeClock
}

func newCluster(t *testing.T) cluster {
	meta := metav1.ObjectMeta{Name: testConfig.Configuration}
	return cluster{T: t, clock: clocktesting.NewFakeClock(time.Now()), client: fake.NewSimpleClientset(
		&admissionregistrationv1.MutatingWebhookConfiguration{ObjectMeta: meta, Webhooks: []admissionregistrationv1.MutatingWebhook{{Name: "a"}, {Name: "b"}}},
		&admissionregistrationv1.ValidatingWebhookConfiguration{ObjectMeta: meta, Webhooks: []admissionregistrationv1.ValidatingWebhook{{Name: "c"}}},
	)}
}

func (c cluster) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func (c cluster) replica() *Manager {
	m := NewManager(testConfig, c.client, c.clock, slog.New(slog.DiscardHandler))
	c.must(m.sync(c.Context()))
	return m
}

func (c cluster) bundles() [][]byte {
	reader := &Manager{config: testConfig, client: c.client}
	mutating, err := reader.readMutating(c.Context())
	c.must(err)
	validating, err := reader.readValidating(c.Context())
	c.must(err)
	var bundles [][]byte
	for _, hook := range slices.Concat(mutating.Webhooks, validating.Webhooks) {
		bundles = append(bundles, hook.ClientConfig.CABundle)
	}
	return bundles
}

// verify checks the replicas' certificates as an API server that has loaded these bundles would.
func (c cluster) verify(bundles [][]byte, replicas ...*Manager) {
	c.Helper()
	for _, bundle := range bundles {
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(bundle)
		for _, replica := range replicas {
			cert, err := replica.GetCertificate(nil)
			c.must(errors.Join(err, replica.Ready()))
			for _, host := range testConfig.Hosts {
				_, err := cert.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: host, CurrentTime: c.clock.Now()})
				c.must(err)
			}
		}
	}
}

// run lets time pass in steps. After each replica's pass, all must satisfy both an API server that
// is up to date and one that has not looked at the bundles since the step began.
func (c cluster) run(span, step time.Duration, replicas ...*Manager) {
	c.Helper()
	for range span / step {
		c.clock.Step(step)
		lagging := c.bundles()
		for _, replica := range replicas {
			c.must(replica.sync(c.Context()))
			c.verify(slices.Concat(lagging, c.bundles()), replicas...)
		}
	}
}

func (c cluster) authority() *x509.Certificate {
	secret, err := c.client.CoreV1().Secrets(testConfig.Namespace).Get(c.Context(), testConfig.Secret, metav1.GetOptions{})
	c.must(err)
	return parseBundle(secret.Data[certificateKey])[0]
}

func (c cluster) setSecret(data map[string][]byte) {
	secrets := c.client.CoreV1().Secrets(testConfig.Namespace)
	secret, err := secrets.Get(c.Context(), testConfig.Secret, metav1.GetOptions{})
	c.must(err)
	secret.Data = data
	_, err = secrets.Update(c.Context(), secret, metav1.UpdateOptions{})
	c.must(err)
}

func (c cluster) requireOnlyTheCurrentAuthority() {
	c.Helper()
	for _, data := range c.bundles() {
		if b := parseBundle(data); len(b) != 1 || !b.has(c.authority()) {
			c.Fatalf("a bundle has %d CAs, want only the Secret's", len(b))
		}
	}
}

func TestAYearOfRenewalsAndARotationNeverServeAnUntrustedCertificate(t *testing.T) {
	c := newCluster(t)
	a, b := c.replica(), c.replica()
	first := c.authority()
	const day = 24 * time.Hour
	c.run(370*day, 5*day, a, b)
	if c.authority().Equal(first) {
		t.Error("the CA was never replaced")
	}
	c.requireOnlyTheCurrentAuthority()
	if left := time.Unix(int64(testutil.ToFloat64(a)), 0).Sub(c.clock.Now()); left < 7*day || left > leafLifetime {
		t.Errorf("the expiry metric is %s ahead", left)
	}
}

func TestAnUnusableSecretIsReplacedWithoutAGap(t *testing.T) {
	madeAt := func(offset time.Duration) map[string][]byte {
		data, err := newAuthority(time.Now().Add(offset))
		if err != nil {
			t.Fatal(err)
		}
		return data
	}
	for name, data := range map[string]map[string][]byte{
		"empty":         nil,
		"garbage":       {certificateKey: []byte("x"), privateKeyKey: []byte("y")},
		"another's key": {certificateKey: madeAt(0)[certificateKey], privateKeyKey: madeAt(0)[privateKeyKey]},
		"expired":       madeAt(-2 * authorityLifetime),
		"not yet valid": madeAt(authorityLifetime),
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			a, b := c.replica(), c.replica()
			c.setSecret(data)
			c.run(time.Minute, 10*time.Second, a, b)
			c.run(overlapTime, overlapTime/2, a, b, c.replica())
			c.requireOnlyTheCurrentAuthority()
		})
	}
}

func TestAReplicaLeavesAtOnceACAThatNoBundleHas(t *testing.T) {
	c := newCluster(t)
	m := c.replica()
	c.setSecret(nil)
	validating, err := m.readValidating(t.Context())
	c.must(err)
	c.must(validating.rewrite(t.Context(), func(bundle) bundle { return nil }))
	c.must(m.sync(t.Context()))
	c.verify(c.bundles(), m)
}

func TestANewCAIsNotServedFromUntilItIsPublished(t *testing.T) {
	c := newCluster(t)
	m := c.replica()
	c.setSecret(nil)
	c.client.PrependReactor("patch", "*", func(clienttesting.Action) (bool, runtime.Object, error) { return true, nil, errors.New("denied") })
	for range 3 {
		c.clock.Step(overlapTime)
		if m.sync(t.Context()) == nil {
			t.Fatal("a failed write was not reported")
		}
		c.verify(c.bundles(), m)
	}
	if late := NewManager(testConfig, c.client, c.clock, m.log); late.attempt(t.Context()) || late.Ready() == nil {
		t.Error("a replica that the API server does not trust is ready")
	}
}

func TestSettledCertificatesCauseNoWrite(t *testing.T) {
	c := newCluster(t)
	m := c.replica()
	c.client.ClearActions()
	c.run(2*overlapTime, overlapTime, m, c.replica())
	for _, action := range c.client.Actions() {
		if action.GetVerb() != "get" {
			t.Errorf("unexpected %s of %s", action.GetVerb(), action.GetResource().Resource)
		}
	}
}
