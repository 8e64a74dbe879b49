package proxy

import (
	"bytes"
	"crypto/x509"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/crypto/x509roots/fallback/bundle"
)

// TrustVariable is a variable that names a file of certificate authorities.
type TrustVariable struct {
	Name string
	// Adds says that its readers trust the file as well as their usual authorities.
	// Otherwise they trust the file alone.
	Adds bool
	// Essential says that its readers would not otherwise trust the run's authority.
	// Readers of the others turn to an essential variable while theirs is unset, so
	// those matter only if the user has set them.
	Essential bool
	// standsInFor is a variable that its readers stop obeying once this one is set.
	standsInFor string
}

// TrustVariables returns the variables through which clients are told what to trust.
func TrustVariables() []TrustVariable {
	return []TrustVariable{
		{Name: "NODE_EXTRA_CA_CERTS", Adds: true, Essential: true},
		{Name: "CODEX_CA_CERTIFICATE", Adds: true},
		{Name: "DENO_CERT", Adds: true},
		{Name: "SSL_CERT_FILE", Essential: true, standsInFor: "SSL_CERT_DIR"},
		{Name: "REQUESTS_CA_BUNDLE", Essential: true, standsInFor: "CURL_CA_BUNDLE"},
		{Name: "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", Essential: true},
		{Name: "HTTPLIB2_CA_CERTS", Essential: true},
		{Name: "CURL_CA_BUNDLE"},
		{Name: "AWS_CA_BUNDLE"},
	}
}

// Bundle returns the authorities that v's readers trust without weir, as PEM. If v
// adds to their usual ones, those are left out. The result must not be changed.
func (v TrustVariable) Bundle(getenv func(string) string) []byte {
	if own := readCertificates(getenv(v.Name)); own != nil || v.Adds {
		return own
	}
	if others := readCertificates(getenv(v.standsInFor)); others != nil {
		return distinct(slices.Concat(systemBundle(), []byte("\n"), others))
	}
	return systemBundle()
}

// distinct leaves out repeated certificates, since clients take time to load each.
func distinct(bundle []byte) (kept []byte) {
	seen := map[string]bool{}
	for certificate := range strings.SplitAfterSeq(string(bundle), "END CERTIFICATE-----") {
		if text := strings.TrimSpace(certificate); !seen[text] {
			seen[text], kept = true, append(kept, certificate...)
		}
	}
	return append(kept, '\n')
}

// roots returns the authorities that any of the command's clients may trust.
func roots(getenv func(string) string) *x509.CertPool {
	pool, err := x509.SystemCertPool()
	if err != nil || pool.Equal(x509.NewCertPool()) {
		// A slim container has none, though Python and Node bring their own.
		pool = x509.NewCertPool()
		pool.AppendCertsFromPEM(mozillaBundle())
	}
	for _, v := range TrustVariables() {
		pool.AppendCertsFromPEM(readCertificates(getenv(v.Name)))
	}
	return pool
}

// readCertificates returns the PEM in the files or folders that a variable's value
// lists. What cannot be read is left out, as most clients leave it out.
func readCertificates(value string) (all []byte) {
	for _, name := range filepath.SplitList(value) {
		files := []string{name}
		entries, _ := os.ReadDir(name)
		for _, entry := range entries {
			files = append(files, filepath.Join(name, entry.Name()))
		}
		for _, file := range files {
			all = append(all, readPEM(file)...)
		}
	}
	return all
}

// readPEM returns the certificates in a file. They are copied to where other users can
// read them, so a private key that is kept in the same file must not come along.
func readPEM(file string) (certificates []byte) {
	if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() {
		return nil // reading a pipe would take the client's data
	}
	text, _ := os.ReadFile(file)
	certificates = slices.Grow(certificates, len(text))
	for _, block := range bytes.Split(text, []byte("-----BEGIN "))[1:] {
		label, _, _ := bytes.Cut(block, []byte("-----"))
		end := slices.Concat([]byte("-----END "), label, []byte("-----"))
		if body, _, whole := bytes.Cut(block, end); whole && bytes.HasSuffix(label, []byte("CERTIFICATE")) {
			certificates = append(append(append(append(certificates, "-----BEGIN "...), body...), end...), '\n')
		}
	}
	return certificates
}

// systemBundle returns the system's authorities or, where those are not kept in a
// file, Mozilla's.
var systemBundle = sync.OnceValue(func() []byte {
	for _, file := range []string{
		"/etc/ssl/certs/ca-certificates.crt",                // Debian, Ubuntu, Arch, NixOS
		"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", // Fedora, RHEL
		"/etc/pki/tls/certs/ca-bundle.crt",                  // their older releases
		"/etc/ssl/ca-bundle.pem",                            // openSUSE
		"/etc/ssl/cert.pem",                                 // Alpine, macOS, the BSDs
	} {
		if text, _ := os.ReadFile(file); len(text) > 0 {
			return text
		}
	}
	return mozillaBundle()
})

func mozillaBundle() (all []byte) {
	for root := range bundle.Roots() {
		if root.Constraint == nil { // PEM cannot express one
			all = append(all, encodeCertificate(root.Certificate)...)
		}
	}
	return all
}
