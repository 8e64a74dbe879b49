package harness

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/weir/weir/internal/testkit/certtest"
	"github.com/weir/weir/internal/testkit/isolate"
)

// hostNames are the names that an Internet serves.
var hostNames = []string{
	"api.openai.com", "chatgpt.com", "api.anthropic.com", "generativelanguage.googleapis.com", "cloudcode-pa.googleapis.com",
	"made-up.openai.azure.com", "bedrock-runtime.us-east-1.amazonaws.com", "bedrock-runtime.us-west-2.amazonaws.com",
	"aiplatform.googleapis.com", "us-central1-aiplatform.googleapis.com", "us-east5-aiplatform.googleapis.com", "oauth2.googleapis.com",
	"api.deepseek.com", "api.x.ai", "api.groq.com", "openrouter.ai", "api.mistral.ai", "api.together.xyz", "api.together.ai",
	"api.tavily.com", "api.github.com",
	"llm.corp.example", "git.corp.example", "npm.corp.example", "www.corp.example", "proxy.corp.example",
}

// Internet is a test's own network, in which providers' real host names, and a few
// under corp.example, all lead to one HTTPS server on loopback. It is only for tests
// that run under MainIsolated.
type Internet struct {
	// Authority has signed the server's certificate.
	Authority *certtest.Authority

	t       *testing.T
	network *isolate.Network

	mu       sync.Mutex
	requests []seenRequest
}

type seenRequest struct{ host, text string }

// NewInternet returns an Internet whose every host is served by h.
func NewInternet(t *testing.T, h http.Handler) *Internet {
	t.Helper()
	network, err := isolate.NewNetwork()
	Check(t, err)
	t.Cleanup(network.Close)
	in := &Internet{Authority: certtest.NewAuthority(t), t: t, network: network}
	config := &tls.Config{Certificates: []tls.Certificate{in.Authority.Issue(hostNames...).Certificate}, NextProtos: []string{"h2", "http/1.1"}}
	in.Serve(tls.NewListener(in.Listen(443), config), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		in.record(r)
		h.ServeHTTP(w, r)
	}))
	return in
}

func (in *Internet) record(r *http.Request) {
	var body []byte
	if r.ContentLength > 0 { // one of unknown length may be waiting for its reply
		body, _ = io.ReadAll(r.Body) // the handler gets as much as came
		r.Body = io.NopCloser(bytes.NewReader(body))
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.requests = append(in.requests, seenRequest{r.TLS.ServerName, fmt.Sprint(r.URL, r.Header, string(body))})
}

// HostsThatGot returns the hosts, in order of name, that were sent text in a URL, a
// header or a body.
func (in *Internet) HostsThatGot(text string) (hosts []string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, r := range in.requests {
		if strings.Contains(r.text, text) {
			hosts = append(hosts, r.host)
		}
	}
	slices.Sort(hosts)
	return slices.Compact(hosts)
}

// Listen listens on a loopback port of the network.
func (in *Internet) Listen(port int) (ln net.Listener) {
	in.t.Helper()
	Check(in.t, in.network.Do(func() (err error) {
		ln, err = net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
		return err
	}))
	return ln
}

// Serve serves h on ln until the test ends.
func (in *Internet) Serve(ln net.Listener, h http.Handler) {
	server := &http.Server{Handler: h, ErrorLog: log.New(io.Discard, "", 0)}
	in.t.Cleanup(func() { server.Close() })
	go server.Serve(ln) //nolint:errcheck // it ends with Close
}

// ServePlain serves h over plain HTTP, as a local server would, and returns its URL.
func (in *Internet) ServePlain(h http.Handler) string {
	ln := in.Listen(0)
	in.Serve(ln, h)
	return "http://" + ln.Addr().String()
}

// Trust returns the variables by which a user whose company has its own authority
// would have each runtime trust it.
func (in *Internet) Trust() []string {
	file := in.Authority.File
	return []string{"SSL_CERT_FILE=" + file, "REQUESTS_CA_BUNDLE=" + file, "NODE_EXTRA_CA_CERTS=" + file, "GIT_SSL_CAINFO=" + file}
}

// Do calls f in the network. The processes that f starts stay there.
func (in *Internet) Do(f func() error) error { return in.network.Do(f) }

// Run runs cmd in the network.
func (in *Internet) Run(cmd *exec.Cmd) error {
	if err := in.Do(cmd.Start); err != nil {
		return err
	}
	return cmd.Wait()
}
