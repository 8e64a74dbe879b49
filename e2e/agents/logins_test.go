//go:build linux

package agents

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir/weirtest"
)

// loggedIn returns a task for an agent that has no API key, and whose first
// turn weir must retry.
func loggedIn(t *testing.T, a agent, env ...string) *task {
	t.Parallel()
	a.env = env
	return newTask(t, a, weirtest.Fault{Effect: weirtest.Status(a.overloaded), When: isTurn, Count: 1})
}

func (k *task) wantRetries(want int) {
	k.t.Helper()
	if got := k.totals().Retries; got != want {
		k.t.Errorf("weir made %d retries, want %d\n%s", got, want, k.diagnostics())
	}
}

func TestClaudeSubscriptionPassesThrough(t *testing.T) {
	const token = "sk-ant-oat01-made-up"
	k := loggedIn(t, claude, "CLAUDE_CODE_OAUTH_TOKEN="+token)
	k.finish()
	k.wantTurns("/api.anthropic.com/v1/messages", token)
	k.wantRetries(1)
}

// logInToChatGPT saves a made-up login for Codex, and returns its token.
func (k *task) logInToChatGPT() string {
	encode := base64.RawURLEncoding.EncodeToString
	claims := fmt.Appendf(nil, `{"email":"a@example.com","exp":%d,"https://api.openai.com/auth":
		{"chatgpt_plan_type":"pro","chatgpt_account_id":"account-1","chatgpt_user_id":"user-1"}}`, time.Now().Add(time.Hour).Unix())
	token := encode([]byte(`{"alg":"none"}`)) + "." + encode(claims) + "." + encode([]byte("unsigned"))
	k.write(".codex/auth.json", `{"auth_mode":"chatgpt","last_refresh":%q,"tokens":
		{"id_token":%[2]q,"access_token":%[2]q,"refresh_token":"made-up","account_id":"account-1"}}`, time.Now().Format(time.RFC3339), token)
	// Codex asks where the workspace is served before it makes any call.
	k.routes.HandleFunc("chatgpt.com/backend-api/wham/accounts/check", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"accounts":[{"id":"account-1","workspace_backend_origin":"https://chatgpt.com","account_routing_override":"NO_CONSTRAINT"}]}`)
	})
	return token
}

func TestCodexChatGPTLoginGoesToChatGPT(t *testing.T) {
	k := loggedIn(t, codex)
	token := k.logInToChatGPT()
	k.finish()
	k.wantTurns("/chatgpt.com/backend-api/codex/responses", token)
	k.wantRetries(1)
	if hosts := k.internet.HostsThatGot(token); !slices.Equal(hosts, []string{"chatgpt.com"}) {
		t.Errorf("the login was sent to %q", hosts)
	}
}

func TestOpencodeLoginPassesThrough(t *testing.T) {
	const token = "made-up-access-token"
	k := loggedIn(t, opencode)
	k.write(".local/share/opencode/auth.json", `{"openai":{"type":"oauth","access":%q,"refresh":"made-up","accountId":"account-1","expires":%d}}`,
		token, time.Now().Add(time.Hour).UnixMilli())
	k.finish()
	k.wantTurns("/chatgpt.com/backend-api/codex/responses", token)
	k.wantRetries(1)
}

// A subscription's window is spent, and resets within the wait. Both agents
// would stop at once on the provider's own refusal.
func TestAgentSleepsThroughSubscriptionReset(t *testing.T) {
	t.Parallel()
	for _, a := range []agent{claude, codex} {
		t.Run(a.name, func(t *testing.T) {
			k := loggedIn(t, a, "CLAUDE_CODE_OAUTH_TOKEN=sk-ant-oat01-made-up")
			k.logInToChatGPT()
			spent := spentFor(18*time.Second, k.provider)
			k.routes.Handle("POST api.anthropic.com/v1/messages", spent)
			k.routes.Handle("POST chatgpt.com/backend-api/codex/responses", spent)
			k.flags = []string{"--wait", "6h"}
			k.finish()
			if want := "waiting for the quota"; !strings.Contains(k.stderr.String(), want) {
				t.Errorf("weir never said %q:\n%s", want, &k.stderr)
			}
		})
	}
}

// spentFor refuses generations for d from the first, with the signs by which
// Anthropic and ChatGPT say that a subscription's window is spent.
func spentFor(d time.Duration, provider http.Handler) http.HandlerFunc {
	reset := sync.OnceValue(func() int64 { return time.Now().Add(d).Unix() })
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost || time.Now().Unix() >= reset() {
			provider.ServeHTTP(w, r)
			return
		}
		body := fmt.Sprintf(`{"error":{"type":"usage_limit_reached","message":"The usage limit has been reached","resets_at":%d}}`, reset())
		if strings.HasSuffix(r.URL.Path, "/messages") {
			body = `{"type":"error","error":{"type":"rate_limit_error","message":"This request would exceed your account's rate limit."}}`
			w.Header().Set("Anthropic-Ratelimit-Unified-Status", "rejected")
			w.Header().Set("Anthropic-Ratelimit-Unified-Representative-Claim", "five_hour")
			w.Header().Set("Anthropic-Ratelimit-Unified-Reset", fmt.Sprint(reset()))
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusTooManyRequests)
		fmt.Fprint(w, body)
	}
}

func TestGeminiGoogleLoginGoesToCodeAssist(t *testing.T) {
	const token = "ya29.made-up"
	k := loggedIn(t, gemini, "GOOGLE_GENAI_USE_GCA=true", "GOOGLE_CLOUD_ACCESS_TOKEN="+token)
	k.routes.Handle("cloudcode-pa.googleapis.com/", codeAssist(k.provider))
	k.finish()
	k.wantTurns("/v1beta/models/", token)
	k.wantRetries(1)
}

// codeAssist serves the API behind a Google login, which is Gemini's with each
// request and answer in an envelope.
func codeAssist(provider http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var envelope struct {
			Model   string
			Request json.RawMessage
		}
		method := strings.TrimPrefix(r.URL.Path, "/v1internal:")
		if json.NewDecoder(r.Body).Decode(&envelope) != nil || !strings.HasSuffix(method, "enerateContent") {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, `{"currentTier":{"id":"free-tier"},"cloudaicompanionProject":"made-up"}`)
			return
		}
		r.URL.Path = "/v1beta/models/" + envelope.Model + ":" + method
		r.Body = io.NopCloser(bytes.NewReader(envelope.Request))
		inner := httptest.NewRecorder()
		provider.ServeHTTP(inner, r)

		w.Header().Set("Content-Type", inner.Header().Get("Content-Type"))
		w.WriteHeader(inner.Code)
		switch {
		case inner.Code != http.StatusOK:
			fmt.Fprint(w, inner.Body)
		case method == "generateContent":
			fmt.Fprintf(w, `{"response":%s}`, inner.Body)
		default:
			for line := range strings.Lines(inner.Body.String()) {
				if data, ok := strings.CutPrefix(strings.TrimSpace(line), "data: "); ok {
					fmt.Fprintf(w, "data: {\"response\":%s}\r\n\r\n", data)
				}
			}
		}
	}
}
