//go:build linux

package agents

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/weirtest"
)

const (
	awsKeyID, awsSecret = "AKIAMADEUP", "made-up-secret"
	bedrockHost         = "bedrock-runtime.us-west-2.amazonaws.com"
	vertexHost          = "us-east5-aiplatform.googleapis.com"
)

// withIAM gives the user made-up AWS credentials.
func (k *task) withIAM() {
	k.env = append(k.env, "AWS_REGION=us-west-2", "AWS_ACCESS_KEY_ID="+awsKeyID, "AWS_SECRET_ACCESS_KEY="+awsSecret, "AWS_EC2_METADATA_DISABLED=true")
}

// withGoogleLogin gives the user made-up credentials for Google Cloud, whose tokens p issues.
func (k *task) withGoogleLogin(p *weirtest.Provider) {
	k.write("google.json", `{"type":"authorized_user","client_id":"c","client_secret":"s","refresh_token":"r"}`)
	k.env = append(k.env, "GOOGLE_APPLICATION_CREDENTIALS="+k.path("google.json"), "GOOGLE_CLOUD_PROJECT=p", "CLOUD_ML_REGION=us-east5",
		"METADATA_SERVER_DETECTION=none")
	k.routes.Handle("oauth2.googleapis.com/", p)
}

// onBedrock returns a task for Claude Code on Bedrock, which verifies each signature and its age.
func onBedrock(t *testing.T, faults ...weirtest.Fault) *task {
	t.Parallel()
	a := claude
	a.env = []string{"CLAUDE_CODE_USE_BEDROCK=1"}
	k := newTask(t, a)
	k.withIAM()
	k.provider = weirtest.New(weirtest.Config{AWSSecret: awsSecret, Answer: k.answer, Faults: faults})
	k.routes.Handle(bedrockHost+"/", k.provider)
	return k
}

func (k *task) wantNoBadSignature() {
	k.t.Helper()
	if slices.ContainsFunc(k.provider.Log(), func(e weirtest.Entry) bool { return e.Result == weirtest.Forbidden }) {
		k.t.Errorf("Bedrock refused a signature\n%s", k.diagnostics())
	}
}

func TestClaudeOnBedrockFinishesThroughThrottles(t *testing.T) {
	k := onBedrock(t, weirtest.Fault{Effect: weirtest.Status(http.StatusTooManyRequests), When: afterTool, Count: 3})
	k.finish()
	k.wantTurns("/model/", awsKeyID)
	k.wantRetries(3)
	k.wantNoBadSignature()
}

// A signature lasts five minutes, so Claude Code must be made to sign again meanwhile.
func TestClaudeOnBedrockSurvivesLongOutage(t *testing.T) {
	if *outage == 0 {
		t.Skip("slow; run it with -outage 12m -timeout 30m")
	}
	k := onBedrock(t, weirtest.Fault{Effect: weirtest.Status(http.StatusServiceUnavailable), When: isTurn, For: *outage})
	k.limit = *outage + 4*time.Minute
	k.finish()
	k.wantNoBadSignature()
	signatures, turns := map[string]bool{}, k.turns()
	for _, e := range turns {
		signatures[e.Request.Header.Get("X-Amz-Date")] = true
	}
	t.Logf("%d attempts reached the dead provider; requests were signed at %d times; finished %v after its recovery\n%s",
		k.provider.Stats().Faulted, len(signatures), (turns[len(turns)-1].Ended - *outage).Round(time.Second), &k.stderr)
}

func TestClaudeOnVertexFinishesThroughThrottles(t *testing.T) {
	t.Parallel()
	a := claude
	a.env = []string{"CLAUDE_CODE_USE_VERTEX=1", "ANTHROPIC_VERTEX_PROJECT_ID=p"}
	k := newTask(t, a, weirtest.Fault{Effect: weirtest.Status(http.StatusTooManyRequests), When: afterTool, Count: 3})
	k.withGoogleLogin(k.provider)
	k.finish()
	k.wantTurns("/"+vertexHost+"/v1/projects/p/", weirtest.AccessToken)
	k.wantRetries(3)
}

// Each provider answers one turn of the conversation, and then goes down.
func TestClaudeFallsFromAnthropicToBedrockToVertexBetweenToolCalls(t *testing.T) {
	t.Parallel()
	k := newTask(t, claude)
	k.write("project/first.txt", "Look in word.txt.")
	answering := func(turn int) *weirtest.Provider {
		return weirtest.New(weirtest.Config{
			Strict: turn > 0, Reasoning: true, AWSSecret: awsSecret,
			Faults: []weirtest.Fault{{Effect: weirtest.Status(http.StatusServiceUnavailable), When: func(r *weirtest.Request) bool { return len(r.ToolResults) > turn }}},
			Answer: func(r *weirtest.Request) weirtest.Answer {
				if done := len(r.ToolResults); done < 2 {
					return weirtest.Answer{ToolCalls: []weirtest.ToolCall{k.read(k.path("project/" + []string{"first.txt", "word.txt"}[done]))}}
				} else if strings.Contains(r.ToolResults[0], "Look in") && strings.Contains(r.ToolResults[1], k.word) {
					return weirtest.Answer{Text: k.sentence()}
				}
				return weirtest.Answer{Text: "The tools said: " + strings.Join(r.ToolResults, ", ")}
			},
		})
	}
	anthropic, bedrock, vertex := answering(0), answering(1), answering(2)
	k.provider = anthropic
	k.routes.Handle(bedrockHost+"/", bedrock)
	k.routes.Handle(vertexHost+"/", vertex)
	k.withIAM()
	k.withGoogleLogin(vertex)
	k.flags = []string{"--fallback", "bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0,vertex/claude-sonnet-4-5@20250929"}
	k.finish()

	for credential, p := range map[string]*weirtest.Provider{key: anthropic, awsKeyID: bedrock, weirtest.AccessToken: vertex} {
		served := 0
		for _, e := range p.Log() {
			if isTurn(e.Request) && e.Result == weirtest.Served {
				served++
			}
			if isTurn(e.Request) && (e.Request.Key != credential || e.Result == weirtest.Invalid || e.Result == weirtest.Forbidden) {
				t.Errorf("%s got a turn with %q: %s", e.Request.URL, e.Request.Key, e.Result)
			}
		}
		if served != 1 {
			t.Errorf("the provider for %s served %d turns, want 1\n%s", credential, served, k.diagnostics())
		}
	}
	if hosts := k.internet.HostsThatGot(key); !slices.Equal(hosts, []string{"api.anthropic.com"}) {
		t.Errorf("Anthropic's key was sent to %q", hosts)
	}
}
