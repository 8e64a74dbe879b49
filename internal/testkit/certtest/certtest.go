// Package certtest is a private certificate authority for tests.
package certtest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"time"
)

// TB is the part of testing.TB that this package uses.
type TB interface {
	Helper()
	Fatalf(format string, args ...any)
	TempDir() string
}

// Certificate is a certificate and its key, in memory and as PEM files.
type Certificate struct {
	tls.Certificate
	File, KeyFile string
}

// Authority signs certificates. A process trusts it if SSL_CERT_FILE names its
// File, except on macOS and Windows.
type Authority struct {
	Certificate
	t TB
}

// NewAuthority makes an authority that nothing trusts yet.
func NewAuthority(t TB) *Authority {
	t.Helper()
	template := &x509.Certificate{IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}
	return &Authority{Certificate: sign(t, template, nil), t: t}
}

// Issue signs a server's certificate for those names and addresses.
func (a *Authority) Issue(hosts ...string) Certificate {
	a.t.Helper()
	template := new(x509.Certificate)
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return sign(a.t, template, &a.Certificate)
}

// Trust returns a client's configuration that trusts a alone.
func (a *Authority) Trust() *tls.Config {
	roots := x509.NewCertPool()
	roots.AddCert(a.Leaf)
	return &tls.Config{RootCAs: roots}
}

// sign completes template and has it signed by parent, or by itself if that is nil.
func sign(t TB, template *x509.Certificate, parent *Certificate) Certificate {
	t.Helper()
	check := func(err error) {
		if err != nil {
			t.Fatalf("making a certificate: %v", err)
		}
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(err)
	template.Subject = pkix.Name{CommonName: "test " + rand.Text()}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	if parent == nil {
		parent = &Certificate{Certificate: tls.Certificate{Leaf: template, PrivateKey: key}}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent.Leaf, key.Public(), parent.PrivateKey)
	check(err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	check(err)

	dir := t.TempDir()
	c := Certificate{File: filepath.Join(dir, "cert.pem"), KeyFile: filepath.Join(dir, "key.pem")}
	check(os.WriteFile(c.File, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600))
	check(os.WriteFile(c.KeyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), 0o600))
	c.Certificate, err = tls.LoadX509KeyPair(c.File, c.KeyFile)
	check(err)
	return c
}
