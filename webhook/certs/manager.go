// Package certs gives the admission server a certificate that the API server trusts.
//
// Replicas share one CA through a Secret, and each signs its own serving certificate, which never
// leaves memory. A new CA is first added to the webhooks' bundles, then served from, and only much
// later left alone in them, so no request meets a certificate that it cannot verify.
package certs

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/clock"
)

const (
	fieldManager = "kvcache-operator"

	// settleTime is how long API servers get to load a bundle before a replica relies on it.
	settleTime = 30 * time.Second
	// overlapTime is how long the other replicas get to leave a former CA.
	overlapTime = 10 * time.Minute
)

// Config names the objects that a Manager keeps.
type Config struct {
	// Namespace and Secret locate the CA.
	Namespace, Secret string
	// Configuration is the name of both webhook configurations.
	Configuration string
	// Hosts are the DNS names and IP addresses by which the API server calls the webhook.
	Hosts []string
}

// Manager keeps the CA, the bundles and this replica's serving certificate valid. Every replica runs one.
type Manager struct {
	config Config
	client kubernetes.Interface
	clock  clock.Clock
	log    *slog.Logger

	serving atomic.Pointer[tls.Certificate]
	trusted atomic.Bool
	failure atomic.Pointer[error]

	// Only the goroutine in Run touches the rest.
	issuer      *x509.Certificate // signed serving
	published   *x509.Certificate // has been in every bundle since publishedAt
	publishedAt time.Time
}

// NewManager returns a Manager that does nothing until Run is called.
func NewManager(config Config, client kubernetes.Interface, clk clock.Clock, log *slog.Logger) *Manager {
	return &Manager{config: config, client: client, clock: clk, log: log}
}

// GetCertificate has the signature that tls.Config wants.
func (m *Manager) GetCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	if cert := m.serving.Load(); cert != nil {
		return cert, nil
	}
	return nil, errors.New("the webhook has no certificate yet")
}

// Expiry is the end of the serving certificate's life; ok is false until there is one.
func (m *Manager) Expiry() (expiry time.Time, ok bool) {
	if cert := m.serving.Load(); cert != nil {
		return cert.Leaf.NotAfter, true
	}
	return time.Time{}, false
}

// Ready returns nil once the API server has been told to trust this replica. A bundle that is wiped
// later does not undo that: leaving the Service would only lengthen the gap.
func (m *Manager) Ready() error {
	if !m.trusted.Load() {
		if failure := m.failure.Load(); failure != nil {
			return fmt.Errorf("the webhook's certificate is not trusted yet: %w", *failure)
		}
		return errors.New("the webhook's certificate is not trusted yet")
	}
	if expiry, _ := m.Expiry(); m.clock.Now().After(expiry) {
		return fmt.Errorf("the webhook's certificate expired at %s", expiry.Format(time.RFC3339))
	}
	return nil
}

// sync makes one pass. It reads the bundles before the Secret and writes them with a precondition,
// so it can never drop a CA that is newer than the one it read.
func (m *Manager) sync(ctx context.Context) error {
	mutating, mutatingErr := m.readMutating(ctx)
	validating, validatingErr := m.readValidating(ctx)
	ca, err := m.ensureAuthority(ctx)
	if err != nil {
		return err
	}

	now := m.clock.Now()
	issuerTrusted := true
	next := func(live bundle) bundle {
		if !live.has(ca.cert) {
			m.published = nil
		}
		if ca.cert.Equal(m.issuer) && m.publishedFor(ca, overlapTime) {
			live = nil
		}
		want := live.ledBy(ca.cert, now)
		issuerTrusted = issuerTrusted && m.issuer != nil && want.has(m.issuer)
		return want
	}
	if mutatingErr == nil {
		mutatingErr = mutating.rewrite(ctx, next)
	}
	if validatingErr == nil {
		validatingErr = validating.rewrite(ctx, next)
	}
	publishErr := errors.Join(mutatingErr, validatingErr)
	if publishErr == nil && !ca.cert.Equal(m.published) {
		m.published, m.publishedAt = ca.cert, now
	}

	if m.needsCertificate(ca, issuerTrusted) {
		if err := m.serveFrom(ca); err != nil {
			return err
		}
	}
	if publishErr == nil {
		m.trusted.Store(true)
	}
	return publishErr
}

func (m *Manager) publishedFor(ca *authority, d time.Duration) bool {
	return ca.cert.Equal(m.published) && m.clock.Since(m.publishedAt) >= d
}

// needsCertificate holds on to a working certificate of a former CA until the new CA has settled.
func (m *Manager) needsCertificate(ca *authority, issuerTrusted bool) bool {
	serving, now := m.serving.Load(), m.clock.Now()
	switch {
	case serving == nil || now.Before(serving.Leaf.NotBefore) || now.After(serving.Leaf.NotAfter):
		return true
	case ca.cert.Equal(m.issuer):
		return dueForRenewal(serving.Leaf, now)
	default:
		return !issuerTrusted || m.publishedFor(ca, settleTime)
	}
}

func (m *Manager) serveFrom(ca *authority) error {
	cert, err := ca.issue(m.config.Hosts, m.clock.Now())
	if err != nil {
		return err
	}
	m.issuer = ca.cert
	m.serving.Store(cert)
	m.log.Info("Serving a new webhook certificate", "hosts", m.config.Hosts, "expires", cert.Leaf.NotAfter)
	return nil
}
