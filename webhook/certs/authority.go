package certs

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"time"
)

const (
	authorityLifetime = 365 * 24 * time.Hour
	leafLifetime      = 30 * 24 * time.Hour
	// backdate lets an API server whose clock is behind accept a certificate made a moment ago.
	backdate = time.Hour

	certificateKey = "ca.crt"
	privateKeyKey  = "ca.key"
)

// authority is the self-signed CA that all replicas share through the Secret.
type authority struct {
	cert *x509.Certificate
	key  crypto.PrivateKey
}

// newAuthority returns the Secret data of a fresh CA.
func newAuthority(now time.Time) (map[string][]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, fmt.Errorf("generate the CA's key: %w", err)
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "kvcache-operator webhook CA " + rand.Text()},
		NotBefore:             now.Add(-backdate),
		NotAfter:              now.Add(authorityLifetime),
		KeyUsage:              x509.KeyUsageCertSign,
		IsCA:                  true,
		BasicConstraintsValid: true,
		MaxPathLenZero:        true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, fmt.Errorf("sign the CA: %w", err)
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, fmt.Errorf("encode the CA's key: %w", err)
	}
	return map[string][]byte{
		certificateKey: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
		privateKeyKey:  pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}),
	}, nil
}

// loadAuthority reads the CA from Secret data. An error says why it has to be replaced.
func loadAuthority(data map[string][]byte, now time.Time) (*authority, error) {
	pair, err := tls.X509KeyPair(data[certificateKey], data[privateKeyKey])
	if err != nil {
		return nil, err
	}
	switch cert := pair.Leaf; {
	case !cert.IsCA || cert.CheckSignatureFrom(cert) != nil:
		return nil, errors.New("the certificate is not a self-signed CA")
	case now.Before(cert.NotBefore):
		return nil, fmt.Errorf("the CA is not valid before %s", cert.NotBefore.Format(time.RFC3339))
	case dueForRenewal(cert, now):
		return nil, fmt.Errorf("the CA is valid only until %s", cert.NotAfter.Format(time.RFC3339))
	}
	return &authority{cert: pair.Leaf, key: pair.PrivateKey}, nil
}

// issue signs a serving certificate for hosts, each a DNS name or an IP address.
func (a *authority) issue(hosts []string, now time.Time) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, fmt.Errorf("generate the serving key: %w", err)
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "kvcache-operator webhook"},
		NotBefore:   now.Add(-backdate),
		NotAfter:    now.Add(min(leafLifetime, a.cert.NotAfter.Sub(now))),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, a.cert, key.Public(), a.key)
	if err != nil {
		return nil, fmt.Errorf("sign the serving certificate: %w", err)
	}
	leaf, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, fmt.Errorf("read the serving certificate back: %w", err)
	}
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, nil
}

// dueForRenewal reports whether less than a third of the certificate's life is left.
func dueForRenewal(cert *x509.Certificate, now time.Time) bool {
	return cert.NotAfter.Sub(now) < cert.NotAfter.Sub(cert.NotBefore)/3
}
