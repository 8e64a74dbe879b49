//go:build linux

package clients

import (
	"crypto/sha1"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/e2e/harness"
)

// withProxy puts the user behind a proxy.
func (m *machine) withProxy() *harness.CorporateProxy {
	p := m.StartProxy()
	m.env = append(m.env, p.Variable)
	return p
}

// withCompanyServers adds a web site, a Git server and an npm registry.
func (m *machine) withCompanyServers() *machine {
	m.routes.HandleFunc("www.corp.example/", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "the page") })
	m.routes.HandleFunc("npm.corp.example/thing", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"name":"thing","dist-tags":{"latest":"1.2.3"},"versions":{"1.2.3":{"name":"thing","version":"1.2.3"}}}`)
	})
	m.run("sh", "-c", "git init -q origin && cd origin && echo 'the file' >f && git add f && git -c user.name=a -c user.email=a@b commit -qm a")
	m.routes.Handle("git.corp.example/", &cgi.Handler{
		Path: harness.Need(m.t, "git"), Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + m.dir, "GIT_HTTP_EXPORT_ALL=1"},
	})
	return m
}

const everydayWork = `set -e
curl -sS https://www.corp.example/; echo
git clone -q https://git.corp.example/origin copy; cat copy/f
npm view --globalconfig /dev/null --no-update-notifier --fetch-retries 0 --registry https://npm.corp.example thing version`

func TestEverydayProgramsReachOtherHostsAsBefore(t *testing.T) {
	all := []string{"git.corp.example", "npm.corp.example", "www.corp.example"}
	for name, c := range map[string]struct {
		proxy   bool
		env     []string
		proxied []string
	}{
		"directly":                 {},
		"through the user's proxy": {proxy: true, proxied: all},
		"with NO_PROXY":            {proxy: true, env: []string{"NO_PROXY=git.corp.example"}, proxied: all[1:]},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m, proxy := newMachine(t).withCompanyServers(), new(harness.CorporateProxy)
			if c.proxy {
				proxy = m.withProxy()
			}
			m.env = append(m.env, c.env...)
			if got, _ := m.weirRun("sh", "-c", everydayWork); got != "the page\nthe file\n1.2.3" {
				t.Errorf("got %q", got)
			}
			if got := proxy.Hosts(); !slices.Equal(got, c.proxied) {
				t.Errorf("the user's proxy saw %q, want %q", got, c.proxied)
			}
			if got := m.dependencies(); len(got) > 0 {
				t.Errorf("weir read %+v", got)
			}
		})
	}
}

// Node's variable is the only one that names the company's authority.
func TestModelCallsKeepTheUsersProxyAuthorityAndNodeOptions(t *testing.T) {
	t.Parallel()
	m := newMachine(t).withKeys()
	proxy := m.withProxy()
	m.write("mine.cjs", "console.log('mine')")
	m.env = append(m.env, "NODE_OPTIONS=--require ./mine.cjs", "SSL_CERT_FILE=", "REQUESTS_CA_BUNDLE=")
	if got, _ := m.weirRun(node("groq")...); got != "mine\n"+answer {
		t.Errorf("got %q", got)
	}
	if saw, paced := proxy.Hosts(), m.dependencies(); !slices.Equal(saw, []string{"api.groq.com"}) || len(paced) != 1 {
		t.Errorf("the user's proxy saw %q, and weir %+v", saw, paced)
	}
}

// No variable names the company's authority, so only the program's own settings can.
func TestRequestsSessionKeepsItsOwnSettings(t *testing.T) {
	const program = `import requests, sys, sitecustomize
s, authority, proxy = requests.Session(), sys.argv[1], sys.argv[2]
%s
print(sitecustomize.whose, s.get("https://www.corp.example/").text, s.get("https://api.tavily.com/usage").status_code)`
	for name, c := range map[string]struct {
		settings string
		proxied  []string
	}{
		"its authority": {settings: "s.verify = authority"},
		"no checks":     {settings: "s.verify = False"},
		"its proxy":     {"s.verify, s.proxies = authority, {'https': proxy}", []string{"api.tavily.com", "www.corp.example"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := newMachine(t).withCompanyServers()
			proxy := m.StartProxy()
			m.routes.HandleFunc("api.tavily.com/usage", func(http.ResponseWriter, *http.Request) {})
			m.write("mine/sitecustomize.py", "whose = 'mine'")
			m.env = append(m.env, "PYTHONPATH=mine", "SSL_CERT_FILE=", "REQUESTS_CA_BUNDLE=", "NODE_EXTRA_CA_CERTS=")
			got, stderr := m.weirRun(python("sdks", "")[0], "-c", fmt.Sprintf(program, c.settings),
				m.Authority.File, strings.TrimPrefix(proxy.Variable, "HTTPS_PROXY="))
			if got != "mine the page 200" || !slices.Equal(proxy.Hosts(), c.proxied) {
				t.Errorf("got %q, and the program's proxy saw %q", got, proxy.Hosts())
			}
			if c.proxied == nil && !strings.Contains(stderr, "tunnelled without protection: api.tavily.com") {
				t.Errorf("the user was not told of the tunnel:\n%s", stderr)
			}
		})
	}
}

// The server has left its session and lost its parent. It starts one download before
// weir run ends, and everything else afterwards.
func TestServerThatIsLeftRunningKeepsItsNetwork(t *testing.T) {
	for _, behindProxy := range []bool{false, true} {
		t.Run(fmt.Sprint("proxy=", behindProxy), func(t *testing.T) {
			t.Parallel()
			m := newMachine(t).withKeys().withCompanyServers()
			if behindProxy {
				m.withProxy()
			}
			ended := make(chan struct{})
			m.routes.HandleFunc("www.corp.example/slow", func(w http.ResponseWriter, _ *http.Request) {
				fmt.Fprintln(w, "before")
				_ = http.NewResponseController(w).Flush() // a failure shows in the output
				<-ended
				fmt.Fprintln(w, "after")
			})
			m.env = append(m.env, "OPENAI_BASE_URL=https://llm.corp.example/v1")
			m.write("server.sh", "curl -sSN https://www.corp.example/slow\n"+everydayWork+"\n"+
				strings.Join(node("groq"), " ")+"\n"+strings.Join(python("sdks", "openai"), " ")+"\necho done")
			folder, _ := m.weirRun("sh", "-c", `(setsid sh server.sh >log 2>&1 &)
				until grep -qs before log; do sleep 0.05; done; dirname "$SSL_CERT_FILE"`)
			close(ended)

			want := "before\nafter\nthe page\nthe file\n1.2.3\n" + answer + "\n" + answer + "\ndone\n"
			var log []byte
			if !harness.Poll(func() bool { log, _ = os.ReadFile(filepath.Join(m.dir, "log")); return string(log) == want }) {
				t.Fatalf("the server wrote\n%s\nwant\n%s", log, want)
			}
			if got := m.dependencies(); len(got) != 2 {
				t.Errorf("want both model calls in weir status, got %+v", got)
			}
			harness.Eventually(t, "weir to end with the server, and remove its files", func() bool {
				_, err := os.Stat(folder)
				return os.IsNotExist(err)
			})
		})
	}
}

// oneUnpricedCall is all that weir says after a call that went well, but has no price.
const oneUnpricedCall = "weir: 1 call: 1 with no known price\n"

func TestInnerRunPacesOnceThroughTheUsersProxy(t *testing.T) {
	t.Parallel()
	m := newMachine(t).withKeys()
	proxy := m.withProxy()
	got, stderr := m.weirRun(append([]string{harness.Weir(t), "run"}, node("groq")...)...)
	if paced := m.dependencies(); got != answer || stderr != oneUnpricedCall || len(paced) != 1 || paced[0].Calls != 1 || len(proxy.Hosts()) != 1 {
		t.Errorf("got %q; weir saw %+v, and the user's proxy %q\n%s", got, paced, proxy.Hosts(), stderr)
	}
}

// The other user knows the port, as anyone can find it out, but not the password.
func TestAnotherUserCannotUseTheProxy(t *testing.T) {
	t.Parallel()
	const asNobody = "setpriv --reuid 65534 --regid 65534 --clear-groups"
	if exec.Command("sh", "-c", asNobody+" true").Run() != nil {
		t.Skip("only root can act as another user")
	}
	m := newMachine(t).withCompanyServers()
	const get = ` curl -sk -o /dev/null -w '%{http_connect} ' https://www.corp.example/ --proxy `
	got, _ := m.weirRun("sh", "-c", asNobody+get+`"${HTTPS_PROXY#*@}"; `+get+`"${HTTPS_PROXY#*@}"; `+asNobody+get+`"$HTTPS_PROXY"`)
	if got != "407 200 200" {
		t.Errorf("another user, this user, and the command after changing its user got %s, want 407 200 200", got)
	}
}

func TestWebSocketToAProviderPasses(t *testing.T) {
	t.Parallel()
	m := newMachine(t).withKeys()
	m.routes.HandleFunc("api.openai.com/v1/realtime", func(w http.ResponseWriter, r *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer conn.Close()
		// RFC 6455: the handshake's reply, a text frame and a close frame.
		accept := sha1.Sum([]byte(r.Header.Get("Sec-Websocket-Key") + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"))
		fmt.Fprintf(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Accept: %s\r\n\r\n",
			base64.StdEncoding.EncodeToString(accept[:]))
		event := `{"type":"session.created","event_id":"` + answer + `"}`
		fmt.Fprint(conn, "\x81", string(rune(len(event))), event, "\x88\x00")
		_, _ = conn.Read(make([]byte, 64)) // the client's close frame
	})
	if got, stderr := m.weirRun(python("sdks", "openai_realtime")...); got != answer || stderr != oneUnpricedCall {
		t.Errorf("got %q\n%s", got, stderr)
	}
}
