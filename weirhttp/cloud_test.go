package weirhttp_test

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/smithy-go/eventstream"
	"github.com/tidwall/gjson"

	"github.com/weir/weir"
	"github.com/weir/weir/weirhttp"
	"github.com/weir/weir/weirtest"
)

const (
	awsKeyID, awsSecret = "AKIAMADEUPMADEUPMADE", "made-up-secret"

	bedrockHost = "bedrock-runtime.eu-west-3.amazonaws.com"
	vertexHost  = "us-east5-aiplatform.googleapis.com"
	vertexBase  = "https://" + vertexHost + "/v1/projects/p/locations/us-east5/publishers/"

	toolTurn = `"max_tokens":99,"tools":[{"name":"ls","input_schema":{"type":"object"}}],"messages":[{"role":"user","content":"hi"},` +
		`{"role":"assistant","content":[{"type":"tool_use","id":"toolu_1","name":"ls","input":{}}]},` +
		`{"role":"user","content":[{"type":"tool_result","tool_use_id":"toolu_1","content":"a.txt"}]}]}`
	converseTurn = `{"toolConfig":{"tools":[{"toolSpec":{"name":"ls","inputSchema":{"json":{"type":"object"}}}}]},"messages":[` +
		`{"role":"user","content":[{"text":"hi"}]},{"role":"assistant","content":[{"toolUse":{"toolUseId":"t1","name":"ls","input":{}}}]},` +
		`{"role":"user","content":[{"toolResult":{"toolUseId":"t1","content":[{"text":"a.txt"}]}}]}]}`
	geminiTurn = `{"tools":[{"functionDeclarations":[{"name":"ls"}]}],"contents":[{"role":"user","parts":[{"text":"hi"}]},` +
		`{"role":"model","parts":[{"functionCall":{"name":"ls","args":{}},"thoughtSignature":"skip_thought_signature_validator"}]},` +
		`{"role":"user","parts":[{"functionResponse":{"name":"ls","response":{"output":"a.txt"}}}]}]}`
	invokeTurn = `{"anthropic_version":"bedrock-2023-05-31",` + toolTurn
)

// cloudCalls are the same turn of a tool conversation, in each cloud's formats. ending is
// what shows that an answer is whole.
var cloudCalls = []struct{ name, url, body, source, ending string }{
	{"invoke", "https://" + bedrockHost + "/model/eu.anthropic.claude-x-v1:0/invoke", invokeTurn, "bedrock/eu.anthropic.claude-x-v1:0", "stop_reason"},
	{"invoke streamed", "https://" + bedrockHost + "/model/arn:aws:bedrock:eu-west-3:1:profile%2Fa/invoke-with-response-stream", invokeTurn,
		"bedrock/arn:aws:bedrock:eu-west-3:1:profile/a", "message_stop"},
	{"converse", "https://" + bedrockHost + "/model/amazon.nova/converse", converseTurn, "bedrock/amazon.nova", "stopReason"},
	{"converse streamed", "https://" + bedrockHost + "/model/amazon.nova/converse-stream", converseTurn, "bedrock/amazon.nova", "messageStop"},
	{"rawPredict", vertexBase + "anthropic/models/claude-x@1:rawPredict", `{"anthropic_version":"vertex-2023-10-16",` + toolTurn, "vertex/claude-x@1", "stop_reason"},
	{"streamRawPredict", vertexBase + "anthropic/models/claude-x@1:streamRawPredict", `{"anthropic_version":"vertex-2023-10-16","stream":true,` + toolTurn,
		"vertex/claude-x@1", "event: message_stop"},
	{"generateContent", vertexBase + "google/models/gemini-x:streamGenerateContent?alt=sse", geminiTurn, "vertex/gemini-x", "STOP"},
}

// madeUpCredentials gives the vendors' libraries static credentials, and no way to look
// for others.
func madeUpCredentials(t *testing.T) {
	dir := t.TempDir()
	google := filepath.Join(dir, "google.json")
	if err := os.WriteFile(google, []byte(`{"type":"authorized_user","client_id":"c","client_secret":"s","refresh_token":"r"}`), 0o600); err != nil {
		t.Fatal(err)
	}
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": awsKeyID, "AWS_SECRET_ACCESS_KEY": awsSecret, "AWS_SESSION_TOKEN": "", "AWS_REGION": "eu-west-3", "AWS_PROFILE": "",
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": filepath.Join(dir, "none"), "AWS_SHARED_CREDENTIALS_FILE": filepath.Join(dir, "none"),
		"GOOGLE_APPLICATION_CREDENTIALS": google, "GOOGLE_CLOUD_PROJECT": "p", "GOOGLE_CLOUD_LOCATION": "us-east5",
		"AZURE_TOKEN_CREDENTIALS": "EnvironmentCredential", "AZURE_TENANT_ID": "tenant", "AZURE_CLIENT_ID": "c", "AZURE_CLIENT_SECRET": "s",
		"AZURE_AUTHORITY_HOST": "", "AZURE_REGIONAL_AUTHORITY_NAME": "",
	} {
		t.Setenv(name, value)
	}
}

// clouds is a rig on which one provider, in memory, serves every host.
type clouds struct {
	*rig
	provider *weirtest.Provider
	hosts    []string // of every request, in order
}

func newClouds(t *testing.T, o weirhttp.Options, faults ...weirtest.Fault) *clouds {
	r := &clouds{provider: weirtest.New(weirtest.Config{Strict: true, AWSSecret: awsSecret, Faults: faults, Answer: func(*weirtest.Request) weirtest.Answer {
		return weirtest.Answer{Text: "Found.", ToolCalls: []weirtest.ToolCall{{Name: "ls", Arguments: `{"path":"b"}`}}}
	}})}
	t.Cleanup(r.provider.Close)
	base := serve(t, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		r.hosts = append(r.hosts, req.Host)
		if login := "https://" + req.Host + "/tenant/"; req.Host == "login.microsoftonline.com" && req.Method == http.MethodGet {
			fmt.Fprintf(w, `{"tenant_discovery_endpoint":"%[1]sv2.0/.well-known/openid-configuration","authorization_endpoint":"%[1]sauthorize",`+
				`"token_endpoint":"%[1]stoken","issuer":"%[1]sv2.0"}`, login)
			return
		}
		r.provider.ServeHTTP(w, req)
	}))
	base.DialTLSContext = base.DialContext
	o.Base = base
	r.rig = newRig(t, nil, o)
	return r
}

// call posts as a cloud's SDK would: signed for Bedrock, and else with a token.
func (r *clouds) call(url, body string) reply {
	req := r.request(r.Context(), http.MethodPost, url, "authorization: Bearer ya29.callers-token | content-type: application/json", body)
	if req.URL.Host == bedrockHost {
		sum := sha256.Sum256([]byte(body))
		credentials := aws.Credentials{AccessKeyID: awsKeyID, SecretAccessKey: awsSecret}
		if err := v4.NewSigner().SignHTTP(r.Context(), credentials, req, hex.EncodeToString(sum[:]), "bedrock", "eu-west-3", time.Now()); err != nil {
			r.Fatal(err)
		}
	}
	got := r.send(req)
	if got.header.Get("Content-Type") == "application/vnd.amazon.eventstream" {
		got.body = r.unframe(got.body)
	}
	return got
}

// unframe returns the names and payloads of an event stream as text.
func (r *clouds) unframe(stream string) string {
	var text strings.Builder
	for frames := strings.NewReader(stream); frames.Len() > 0; {
		m, err := eventstream.NewDecoder().Decode(frames, nil)
		if err != nil {
			r.Fatalf("after %q: %v", text.String(), err)
		}
		inner, _ := base64.StdEncoding.DecodeString(gjson.GetBytes(m.Payload, "bytes").Str)
		fmt.Fprintf(&text, "%v %v %s %s\n", m.Headers.Get(":event-type"), m.Headers.Get(":exception-type"), m.Payload, inner)
	}
	return text.String()
}

func (r *clouds) last() weirtest.Entry {
	log := r.provider.Log()
	return log[len(log)-1]
}

func TestCloudCallsAreRetriedAndCounted(t *testing.T) {
	for _, c := range cloudCalls {
		simulate(t, c.name, func(t *testing.T) {
			r := newClouds(t, weirhttp.Options{},
				weirtest.Fault{Effect: weirtest.Status(500), Count: 1}, weirtest.Fault{Effect: weirtest.Status(429), Count: 1},
				weirtest.Fault{Effect: weirtest.ErrorEvent(0), Count: 1, When: func(r *weirtest.Request) bool { return r.Stream }},
				weirtest.Fault{Effect: weirtest.Status(503), Count: 1, When: func(r *weirtest.Request) bool { return !r.Stream }},
				weirtest.Fault{Effect: weirtest.CloseEarly(weirtest.BeforeContent), Count: 1})
			got := r.call(c.url, c.body)
			r.expect(got, 200, "weir-attempts: 5 | weir-source: "+c.source)
			r.contains("the answer", got.body, "Found.", c.ending)
			synctest.Wait()
			if d, billed := r.weir.Status().Dependencies[0], r.provider.Stats().Usage; int(d.OutputTokens) < billed.Output || int(d.InputTokens) < billed.Input {
				t.Errorf("counted %+v, billed %+v", d, billed)
			}
		})
	}
}

func TestCutBedrockStreamEndsInAnException(t *testing.T) {
	for _, c := range []int{1, 3} {
		simulate(t, cloudCalls[c].name, func(t *testing.T) {
			r := newClouds(t, weirhttp.Options{}, always(weirtest.CloseEarly(weirtest.AfterContent)))
			got := r.call(cloudCalls[c].url, cloudCalls[c].body)
			r.contains("the stream", got.body, "Found.", "internalServerException", "stopped short")
		})
	}
}

func TestEveryCloudStandsInForEveryOther(t *testing.T) {
	madeUpCredentials(t)
	callers := append(slices.Clone(cloudCalls), struct{ name, url, body, source, ending string }{
		"anthropic", "https://api.anthropic.com/v1/messages", `{"model":"claude-x","stream":true,` + toolTurn, "anthropic/claude-x", "event: message_stop",
	})
	for _, c := range callers {
		for _, tier := range []struct{ name, host, path string }{
			{"bedrock/anthropic.claude-spare:0", bedrockHost, "/model/anthropic.claude-spare:0/"},
			{"bedrock/meta.spare", bedrockHost, "/model/meta.spare/converse"},
			{"vertex/claude-spare", vertexHost, "/v1/projects/p/locations/us-east5/publishers/anthropic/models/claude-spare:"},
			{"vertex/gemini-spare", vertexHost, "/v1/projects/p/locations/us-east5/publishers/google/models/gemini-spare:"},
			{"anthropic/claude-spare", "api.anthropic.com", "/v1/messages"},
		} {
			simulate(t, c.name+" on "+tier.name, func(t *testing.T) {
				r := newClouds(t, weirhttp.Options{
					Upstreams: []weirhttp.Upstream{{}, {Name: "anthropic", FallbackKey: "made-up-key"}},
					Fallbacks: weirhttp.Fallbacks{c.source: {tier.name}},
				}, weirtest.Fault{Effect: weirtest.Status(503), When: func(r *weirtest.Request) bool { return !strings.Contains(r.Model, "spare") }})
				got := r.call(c.url, c.body)
				r.expect(got, 200, "weir-source: "+tier.name)
				r.contains("the answer", got.body, "Found.", "path", c.ending)
				sent, host := r.last().Request, r.hosts[len(r.hosts)-1]
				if host != tier.host || !strings.HasPrefix(sent.URL.Path, tier.path) || !slices.Equal(sent.ToolResults, []string{"a.txt"}) {
					t.Errorf("sent %s to %s%s, because %s", sent.Body, host, sent.URL, reasons(got))
				}
				if wentAstray := sent.Key == "ya29.callers-token" && !strings.Contains(c.url, host); wentAstray || sent.Key == "" {
					t.Errorf("the key for %s is %q", host, sent.Key)
				}
			})
		}
	}
}

func TestStaleSignatureIsNeverSentAndItsCallKeepsItsPlace(t *testing.T) {
	for _, c := range cloudCalls[:2] {
		simulate(t, c.name, func(t *testing.T) {
			patient := weir.Policy{MaxWait: time.Hour}
			r := newClouds(t, weirhttp.Options{Upstreams: []weirhttp.Upstream{{}, {Name: "bedrock", Policy: patient}}},
				weirtest.Fault{Effect: weirtest.Status(503), For: 12 * time.Minute})
			for range 2 {
				got := r.call(c.url, c.body)
				r.expect(got, 503, "retry-after: 1 | x-amzn-errortype: ServiceUnavailableException")
				r.contains("the refusal", got.body, "signature")
			}
			r.expect(r.call(c.url, c.body), 200, "")
			if slices.ContainsFunc(r.provider.Log(), func(e weirtest.Entry) bool { return e.Result == weirtest.Forbidden }) {
				t.Error("a stale signature was sent")
			}
		})
	}
	simulate(t, "its place", func(t *testing.T) {
		slow := weir.Policy{MaxWait: time.Hour, Limits: weir.Limits{Requests: weir.Rate{N: 1, Per: 6 * time.Minute}}}
		r := newClouds(t, weirhttp.Options{Upstreams: []weirhttp.Upstream{{}, {Name: "bedrock", Policy: slow}}})
		c := cloudCalls[0]
		r.expect(r.call(c.url, c.body), 200, "")
		var later sync.WaitGroup
		later.Go(func() {
			time.Sleep(4 * time.Minute)
			r.post(c.url, "weir-agent: another | authorization: AWS4-HMAC-SHA256 Credential="+awsKeyID+"/", c.body+" ")
		})
		r.expect(r.call(c.url, c.body), 429, "")
		r.expect(r.call(c.url, c.body), 200, "")
		later.Wait()
	})
}

func TestProviderRefusesAStaleOrWrongSignature(t *testing.T) {
	for name, sign := range map[string]struct {
		secret string
		age    time.Duration
	}{"stale": {awsSecret, 6 * time.Minute}, "wrong": {"another", 0}} {
		simulate(t, name, func(t *testing.T) {
			r := newClouds(t, weirhttp.Options{Fallbacks: weirhttp.Fallbacks{"bedrock": {"api/m"}}})
			req, sum := r.request(t.Context(), http.MethodPost, cloudCalls[0].url, "", invokeTurn), sha256.Sum256([]byte(invokeTurn))
			credentials := aws.Credentials{AccessKeyID: awsKeyID, SecretAccessKey: sign.secret}
			if err := v4.NewSigner().SignHTTP(t.Context(), credentials, req, hex.EncodeToString(sum[:]), "bedrock", "eu-west-3", time.Now().Add(-sign.age)); err != nil {
				t.Fatal(err)
			}
			r.expect(r.send(req), 403, "weir-attempts: 1") // Like a 401, it ends where it is.
		})
	}
}

func TestAzureTierGetsTheSameKindOfPathAndItsOwnCredential(t *testing.T) {
	madeUpCredentials(t)
	const deployment = "https://east.openai.azure.com/openai/deployments/d/chat/completions?api-version=2024-10-21"
	for _, c := range []struct{ url, tier, base, key, want, wantKey string }{
		{deployment, "west", "https://west.openai.azure.com", "wests-key", "/openai/deployments/d/chat/completions?api-version=2024-10-21", "wests-key"},
		{deployment, "west/e", "https://west.cognitiveservices.azure.com/openai", "", "/openai/deployments/e/chat/completions?api-version=2024-10-21", weirtest.AccessToken},
		{deployment, "west/e", "http://local.test", "wests-key", "/v1/chat/completions", "wests-key"},
		{"https://east.openai.azure.com/openai/v1/chat/completions", "west", "https://west.openai.azure.com", "wests-key", "/openai/v1/chat/completions", "wests-key"},
		{"https://east.openai.azure.com/anthropic/v1/messages", "west/gpt-5", "https://west.services.ai.azure.com", "wests-key", "/openai/v1/responses", "wests-key"},
	} {
		t.Run(c.want, func(t *testing.T) {
			r := newClouds(t, weirhttp.Options{
				Upstreams: []weirhttp.Upstream{
					{Name: "east", URL: "https://east.openai.azure.com", API: weirhttp.OpenAI}, {Name: "west", URL: c.base, API: weirhttp.OpenAI, Key: c.key},
				},
				Fallbacks: weirhttp.Fallbacks{"east": {c.tier}},
			}, weirtest.Fault{Effect: weirtest.ContextOverflow(), Count: 1})
			got := r.post(c.url, "api-key: easts-key", ask)
			r.expect(got, 200, "weir-degraded: fallback")
			if sent := r.last().Request; sent.URL.String() != c.want || sent.Key != c.wantKey {
				t.Errorf("sent to %s with the key %q, because %s", sent.URL, sent.Key, reasons(got))
			}
		})
	}
}

func TestRefreshedCredentialKeepsItsDependency(t *testing.T) {
	jwt := func(claims string) string {
		return "authorization: Bearer eyJhbGciOiJub25lIn0." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + ".x"
	}
	signed := func(id string) string {
		return "authorization: AWS4-HMAC-SHA256 Credential=" + id + "/20000101/us-east-1/bedrock/aws4_request, Signature=" + id
	}
	for name, c := range map[string]struct{ first, refreshed, other string }{
		"Entra":  {jwt(`{"iss":"i","oid":"a","exp":1}`), jwt(`{"iss":"i","oid":"a","exp":2}`), jwt(`{"iss":"i","oid":"b","exp":2}`)},
		"AWS":    {signed("ASIAACCOUNTAAAAAAAAA"), signed("ASIAACCOUNTABBBBBBBB"), signed("ASIAACCOUNTBAAAAAAAA")},
		"Google": {"authorization: Bearer ya29.a | x-goog-user-project: p", "authorization: Bearer ya29.b | x-goog-user-project: p", "authorization: Bearer ya29.c"},
	} {
		simulate(t, name, func(t *testing.T) {
			r := newRig(t, play(ok), weirhttp.Options{})
			for i, header := range []string{c.first, c.refreshed, c.other} {
				r.expect(r.post(chatURL, header, ask), 200, "")
				if got, want := len(r.weir.Status().Dependencies), max(i, 1); got != want {
					t.Errorf("%d dependencies after call %d, want %d", got, i+1, want)
				}
			}
		})
	}
}
