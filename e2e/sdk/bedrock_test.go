package sdk

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/types"

	"github.com/weir/weir"
	"github.com/weir/weir/weirhttp"
	"github.com/weir/weir/weirtest"
)

// bedrockClient returns AWS's own client, which reaches a provider through weir at Bedrock's real
// host name, all in memory. OpenAI stands behind the model "down".
func bedrockClient(t *testing.T, faults ...weirtest.Fault) *bedrockruntime.Client {
	const secret = "made-up-secret"
	down := weirtest.Fault{Effect: weirtest.Status(http.StatusNotFound), When: func(r *weirtest.Request) bool { return r.Model == "down" }}
	p := weirtest.New(weirtest.Config{Strict: true, AWSSecret: secret, Faults: append(faults, down), Answer: func(*weirtest.Request) weirtest.Answer {
		return weirtest.Answer{Text: "Let me look.", ToolCalls: []weirtest.ToolCall{{Name: "ls", Arguments: `{"path": "a b"}`}}}
	}})
	t.Cleanup(p.Close)
	w, err := weir.Open(weir.Options{State: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = w.Close() })
	transport, err := weirhttp.New(w, weirhttp.Options{
		Base:      p.Transport(),
		Upstreams: []weirhttp.Upstream{{Name: "openai", FallbackKey: "made-up-key"}},
		Fallbacks: weirhttp.Fallbacks{"bedrock/down": {"openai/spare"}},
	})
	if err != nil {
		t.Fatal(err)
	}
	return bedrockruntime.New(bedrockruntime.Options{
		Region: "eu-west-3", HTTPClient: &http.Client{Transport: transport}, Retryer: aws.NopRetryer{},
		Credentials: credentials.NewStaticCredentialsProvider("AKIAMADEUP", secret, "made-up-session"),
	})
}

var bedrockHello = []types.Message{{Role: types.ConversationRoleUser, Content: []types.ContentBlock{&types.ContentBlockMemberText{Value: "hi"}}}}

// converseStream returns the text, the arguments and the stop reason of a streamed answer.
func converseStream(t *testing.T, client *bedrockruntime.Client, model string) (string, error) {
	out, err := client.ConverseStream(t.Context(), &bedrockruntime.ConverseStreamInput{ModelId: &model, Messages: bedrockHello})
	if err != nil {
		return "", err
	}
	defer out.GetStream().Close()
	var said strings.Builder
	for event := range out.GetStream().Events() {
		switch e := event.(type) {
		case *types.ConverseStreamOutputMemberContentBlockDelta:
			switch delta := e.Value.Delta.(type) {
			case *types.ContentBlockDeltaMemberText:
				said.WriteString(delta.Value)
			case *types.ContentBlockDeltaMemberToolUse:
				said.WriteString(*delta.Value.Input)
			}
		case *types.ConverseStreamOutputMemberMessageStop:
			said.WriteString(string(e.Value.StopReason))
		}
	}
	return said.String(), out.GetStream().Err()
}

func TestAWSClientReadsPrimariesAndTiers(t *testing.T) {
	for _, model := range []string{"arn:aws:bedrock:eu-west-3:1:inference-profile/a", "down"} {
		client := bedrockClient(t, weirtest.Fault{Effect: weirtest.Throttle(time.Millisecond, weirtest.RetryAfterMs), Count: 1})
		if said, err := converseStream(t, client, model); said != `Let me look.{"path": "a b"}tool_use` || err != nil {
			t.Errorf("%s streamed %q, %v", model, said, err)
		}
		whole, err := client.Converse(t.Context(), &bedrockruntime.ConverseInput{ModelId: &model, Messages: bedrockHello})
		if err != nil || whole.StopReason != types.StopReasonToolUse || *whole.Usage.OutputTokens == 0 ||
			len(whole.Output.(*types.ConverseOutputMemberMessage).Value.Content) != 2 {
			t.Errorf("%s answered %+v, %v", model, whole, err)
		}

		invoked, err := client.InvokeModelWithResponseStream(t.Context(), &bedrockruntime.InvokeModelWithResponseStreamInput{
			ModelId: &model, Body: []byte(`{"anthropic_version":"bedrock-2023-05-31","max_tokens":99,"messages":[{"role":"user","content":"hi"}]}`),
		})
		if err != nil {
			t.Fatal(err)
		}
		var last []byte
		for event := range invoked.GetStream().Events() {
			last = event.(*types.ResponseStreamMemberChunk).Value.Bytes
		}
		if err := invoked.GetStream().Close(); err != nil || !strings.Contains(string(last), "message_stop") {
			t.Errorf("%s ended in %s, %v", model, last, err)
		}
	}
}

func TestAWSClientRaisesAStreamThatClosedEarly(t *testing.T) {
	client := bedrockClient(t, weirtest.Fault{Effect: weirtest.CloseEarly(weirtest.AfterContent)})
	_, err := converseStream(t, client, "m")
	if raised, ok := errors.AsType[*types.InternalServerException](err); !ok || !strings.Contains(raised.ErrorMessage(), "stopped short") {
		t.Errorf("got %v", err)
	}
}
