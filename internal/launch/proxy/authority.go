package proxy

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"slices"
	"sync"
	"time"
)

const (
	// lifetime is how long a certificate is valid. It outlasts any run, and is
	// within the 825 days that Apple's verifier allows.
	lifetime = 800 * 24 * time.Hour
	// clockSkew is how far back a certificate is dated, in case the clock is set back.
	clockSkew = 24 * time.Hour
	// maxRemembered bounds each table that has an entry for a host.
	maxRemembered = 256
)

// Authority is a certificate authority for one run. Its key is never written to
// disk. It is safe for concurrent use.
type Authority struct {
	root tls.Certificate

	mu     sync.Mutex
	issued map[string]*tls.Certificate // by host name
}

// NewAuthority makes an authority that nothing trusts yet.
func NewAuthority() (*Authority, error) {
	root, err := sign(&x509.Certificate{
		// Verifiers look an issuer up by name, so nested runs must not share one.
		Subject: pkix.Name{CommonName: "weir run " + rand.Text()},
		IsCA:    true, BasicConstraintsValid: true, MaxPathLenZero: true,
		KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
	}, nil)
	if err != nil {
		return nil, err
	}
	return &Authority{root: *root}, nil
}

// PEM returns the certificate that clients must trust.
func (a *Authority) PEM() []byte { return encodeCertificate(a.root.Leaf.Raw) }

// MarshalText returns the authority with its key, to be piped to another process.
func (a *Authority) MarshalText() ([]byte, error) {
	key, err := x509.MarshalPKCS8PrivateKey(a.root.PrivateKey)
	return slices.Concat(a.PEM(), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})), err
}

// UnmarshalText reads what MarshalText returned.
func (a *Authority) UnmarshalText(text []byte) (err error) {
	a.root, err = tls.X509KeyPair(text, text)
	return err
}

// certificate returns a server's certificate for a host name or an IP address.
func (a *Authority) certificate(name string) (*tls.Certificate, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if c, ok := a.issued[name]; ok {
		return c, nil
	}
	template := &x509.Certificate{
		Subject:  pkix.Name{Organization: []string{"weir run"}},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	if ip := net.ParseIP(name); ip != nil {
		template.IPAddresses = []net.IP{ip}
	} else {
		template.DNSNames = []string{name}
	}
	c, err := sign(template, &a.root)
	if err != nil {
		return nil, err
	}
	if a.issued == nil || len(a.issued) >= maxRemembered {
		a.issued = map[string]*tls.Certificate{}
	}
	a.issued[name] = c
	return c, nil
}

// sign gives template a new key, and has it signed by parent, or by itself if
// that is nil. Signing with the parent's parsed certificate, and not its
// template, adds the key identifier that Python 3.13 insists on.
func sign(template *x509.Certificate, parent *tls.Certificate) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	if parent == nil {
		parent = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-clockSkew), time.Now().Add(lifetime)
	der, signErr := x509.CreateCertificate(rand.Reader, template, parent.Leaf, key.Public(), parent.PrivateKey)
	leaf, parseErr := x509.ParseCertificate(der)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, errors.Join(signErr, parseErr)
}

func encodeCertificate(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}
