package weirhttp_test

import (
	"bufio"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/weirhttp"
)

func TestHostsBelongToTheirUpstreams(t *testing.T) {
	r := newRig(t, nil, weirhttp.Options{Upstreams: []weirhttp.Upstream{
		{Name: "corp", URL: "https://llm.corp.test:8443/v1", API: weirhttp.OpenAI},
		{Name: "east", URL: "https://east.openai.azure.com", API: weirhttp.OpenAI},
	}})
	for host, want := range map[string]string{
		"llm.corp.test:8443": "corp", "llm.corp.test": "", "east.openai.azure.com:443": "east", "west.openai.azure.com": "azure",
		"API.OpenAI.com:443": "openai", "eu.api.openai.com": "openai", "auth.openai.com": "", "api.openai.com.evil.test": "",
		"bedrock-runtime.eu-west-3.amazonaws.com": "bedrock", "bedrock-runtime.x.s3.amazonaws.com": "", "sts.amazonaws.com": "",
		"us-east5-aiplatform.googleapis.com": "vertex", "oauth2.googleapis.com": "", "open.bigmodel.cn": "zai", "localhost:11434": "",
	} {
		if got := r.transport.UpstreamAt(host); got != want {
			t.Errorf("%s belongs to %q, want %q", host, got, want)
		}
	}
}

// viaProxy makes the rig's calls cross a connection to its Transport, as a forward proxy.
func (r *rig) viaProxy() *rig {
	client := serve(r.T, r.transport)
	client.Proxy = http.ProxyURL(&url.URL{Scheme: "http", Host: "proxy"})
	r.entry = client
	return r
}

func TestRegionalHostGetsItsProvidersSettingsButNotItsKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := play(respond(400, "", `{"error":{"code":"context_length_exceeded"}}`), ok)
		r := newRig(t, s, weirhttp.Options{
			Upstreams: []weirhttp.Upstream{{Name: "openai", URL: "https://api.openai.com", Key: "configured-key"}},
			Fallbacks: weirhttp.Fallbacks{"openai/m": {"openai/larger"}},
		}).viaProxy()
		r.expect(r.post("http://eu.api.openai.com/v1/chat/completions?a=%2F", "", ask), 200, "weir-source: openai/larger")
		for _, seen := range s.seen {
			if seen.Host != "eu.api.openai.com" || seen.RequestURI != "/v1/chat/completions?a=%2F" || seen.Header.Get("Authorization") != "" {
				t.Errorf("sent to %s%s with %v", seen.Host, seen.RequestURI, seen.Header)
			}
		}
	})
}

func TestProxyLeavesLinksAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, play(respond(302, "location: /next")), with(weirhttp.Upstream{Name: "tool", URL: "http://tool.test"})).viaProxy()
		r.expect(r.get(toolURL, ""), 302, "location: /next | weir-source: tool")
	})
}

func TestUnknownHostIsAModelOnlyIfTheRequestShowsIt(t *testing.T) {
	for _, c := range []struct{ path, header, source, attempts string }{
		{"/v1/chat/completions", "", "new.test/m", "2"},
		{"/v1/messages", "anthropic-version: 2023-06-01", "new.test/m", "2"},
		{"/v1/messages", "", "new.test", "1"},
		{"/v1/responses", "", "new.test", "1"},
	} {
		simulate(t, c.path, func(t *testing.T) {
			r := newRig(t, play(respond(500, ""), respond(400, "")), weirhttp.Options{})
			got := r.post("http://new.test"+c.path, c.header, ask)
			r.expect(got, got.status, "weir-source: "+c.source+" | weir-attempts: "+c.attempts)
		})
	}
}

func TestWebSocketToAModelPasses(t *testing.T) {
	echo := func(w http.ResponseWriter, _ *http.Request) {
		conn, rw, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		line, _ := rw.ReadString('\n')
		_, _ = io.WriteString(conn, line)
	}
	for name, enter := range map[string]func(*rig) *rig{
		"transport": func(r *rig) *rig { return r },
		"route":     func(r *rig) *rig { return r.throughGateway("api") },
		"proxy":     (*rig).viaProxy,
	} {
		simulate(t, name, func(t *testing.T) {
			r := enter(newRig(t, play(echo), weirhttp.Options{}))
			resp, err := r.entry.RoundTrip(r.request(t.Context(), "GET", "http://api.test/v1/realtime?model=m", "connection: Upgrade | upgrade: websocket", ""))
			if err != nil || resp.StatusCode != http.StatusSwitchingProtocols {
				t.Fatal(resp, err)
			}
			defer resp.Body.Close()
			time.Sleep(time.Hour)
			_, _ = io.WriteString(resp.Body.(io.Writer), "hello\n")
			if line, err := bufio.NewReader(resp.Body).ReadString('\n'); line != "hello\n" {
				t.Errorf("got %q, %v", line, err)
			}
		})
	}
}

func TestAzureWithoutAURLSaysSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, play(ok), weirhttp.Options{}).throughGateway("azure")
		got := r.post("http://gateway/openai/v1/chat/completions", "", ask)
		if r.expect(got, 404, ""); !strings.Contains(got.body, "set its url") {
			t.Error(got.body)
		}
	})
}

func TestOtherHostsHaveSettingsAndTiersOfTheirOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, hosts{"new.test": play(respond(503, "")), "api.test": provider(t)}, weirhttp.Options{
			Others: weirhttp.Others{Models: weir.Policy{FallbackAfter: weir.NoWait}, Tiers: []string{"api/spare"}},
		})
		r.expect(r.post("http://new.test/v1/chat/completions", "", ask), 200, "weir-source: api/spare | weir-waited: 0")
		r.expect(r.get("http://new.test/things", ""), 503, "")
	})
}

func TestOnlyATierAtACloudUsesItsCredentials(t *testing.T) {
	upstreams := []weirhttp.Upstream{{Name: "west", URL: "https://west.openai.azure.com", API: weirhttp.OpenAI}}
	for tier, want := range map[string]bool{"bedrock/m": true, "vertex/m": true, "west": true, "ollama/m": false, "cache": false} {
		if got := (weirhttp.Options{Upstreams: upstreams, Fallbacks: weirhttp.Fallbacks{"bedrock": {tier}}}).UsesCloudCredentials(); got != want {
			t.Errorf("%s: got %v", tier, got)
		}
	}
}

func TestKeyOfAnotherProviderNeverReachesTheUsualOne(t *testing.T) {
	const hex = "0123456789abcdef0123456789abcdef"
	for _, c := range []struct{ upstream, path, key, want string }{
		{"openai", "/v1/chat/completions", "sk-proj-made-up", "api.openai.com/v1/chat/completions"},
		{"openai", "/v1/chat/completions", "of-a-new-kind", "api.openai.com/v1/chat/completions"},
		{"openai", "/v1/chat/completions", "sk-or-v1-made-up", "openrouter.ai/api/v1/chat/completions"},
		{"openai", "/v1/chat/completions", "gsk_made-up", "api.groq.com/openai/v1/chat/completions"},
		{"anthropic", "/v1/messages", "sk-or-v1-made-up", "openrouter.ai/api/v1/messages"},
		{"openai", "/v1/chat/completions", "sk-" + hex, ""},
		{"anthropic", "/v1/messages", "AIza-made-up", ""},
		{"deepseek", "/v1/chat/completions", "sk-" + hex, "api.deepseek.com/v1/chat/completions"},
		// OpenRouter and other proxies may be given the keys of the providers behind them.
		{"openrouter", "/v1/chat/completions", "sk-ant-made-up", "openrouter.ai/api/v1/chat/completions"},
	} {
		simulate(t, c.upstream+" "+c.key, func(t *testing.T) {
			s := play(ok)
			r := newRig(t, nil, weirhttp.Options{Base: withoutTLS{serve(t, s)}}).throughGateway(c.upstream)
			got := r.post("http://gateway.test"+c.path, "authorization: Bearer "+c.key, ask)
			if c.want == "" {
				r.expect(got, 401, "weir-error: foreign_key")
			}
			var reached string
			for _, seen := range s.seen {
				reached += seen.Host + seen.URL.Path
			}
			if reached != c.want {
				t.Errorf("the key went to %q, want %q", reached, c.want)
			}
		})
	}
}

// withoutTLS sends calls for https URLs to a server in memory, which speaks plain HTTP.
type withoutTLS struct{ server http.RoundTripper }

func (w withoutTLS) RoundTrip(req *http.Request) (*http.Response, error) {
	plain := req.Clone(req.Context())
	plain.URL.Scheme = "http"
	return w.server.RoundTrip(plain)
}
