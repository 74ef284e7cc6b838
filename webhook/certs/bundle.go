package certs

import (
	"crypto/x509"
	"encoding/pem"
	"slices"
	"time"
)

// maxBundle keeps a Secret that is damaged again and again from growing the bundle without end.
const maxBundle = 8

// bundle is the CAs that the API server trusts for one webhook, newest first.
type bundle []*x509.Certificate

// parseBundle skips whatever is not a certificate.
func parseBundle(data []byte) bundle {
	var b bundle
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if cert, err := x509.ParseCertificate(block.Bytes); err == nil {
			b = append(b, cert)
		}
	}
	return b
}

func (b bundle) encode() []byte {
	var data []byte
	for _, cert := range b {
		data = append(data, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Raw})...)
	}
	return data
}

func (b bundle) has(ca *x509.Certificate) bool {
	return slices.ContainsFunc(b, ca.Equal)
}

// ledBy returns ca followed by the other CAs of b that have not expired.
func (b bundle) ledBy(ca *x509.Certificate, now time.Time) bundle {
	next := bundle{ca}
	for _, cert := range b {
		if len(next) < maxBundle && !next.has(cert) && now.Before(cert.NotAfter) {
			next = append(next, cert)
		}
	}
	return next
}
