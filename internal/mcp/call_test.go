package mcp

import (
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/policy"
)

func TestBadArgumentsTripNothing(t *testing.T) {
	client, server := newTestServer(t, "s").connect(t.TempDir())
	for id := range 10 {
		client.call(id, "read", "{}")
		server.answer(errorResult("city is required"))
		equal(t, "result", client.expect().Get("result").Raw, errorResult("city is required"))
	}
	status := client.readStatus()
	equal(t, "circuit", status.Circuit, "closed")
	equal(t, "errors", status.Errors, 0)
}

func TestDeadToolOpensForEveryAgentAndLeavesItsSiblings(t *testing.T) {
	s, state := newTestServer(t, "s"), t.TempDir()
	s.Policy.Retry.Attempts = 1
	client, server := s.connect(state)
	for id := range policy.DefaultFailures {
		client.call(id, "read", "{}")
		server.answer(errorResult("Weather API error: 503"))
		client.expect("s/read is unavailable until", "Weather API error: 503")
	}

	client, server = s.connect(state)
	client.call(1, "read", "{}")
	client.expect(`"isError":true`, "s/read is unavailable until")
	client.call(2, "look", "{}")
	server.answer(textResult("fine"), "look")
	client.expect("fine")
}

func TestOneBucketCoversAllToolsAndAgents(t *testing.T) {
	s, state := newTestServer(t, "s"), t.TempDir()
	s.Policy.Limits.Requests = weir.Rate{N: 1, Per: time.Hour}
	client, server := s.connect(state)
	client.call(1, "read", "{}")
	server.answer(textResult("ok"))
	client.expect("ok")

	client, server = s.connect(state)
	client.call(1, "look", "{}")
	client.expect("s/look is unavailable until", "at its limit")
	expectNoMore(client, server)
}

func TestParallelCallsQueueAtTheLimit(t *testing.T) {
	const calls, gap = 5, 50 * time.Millisecond
	s := newTestServer(t, "s")
	s.Policy.Limits.Requests = weir.Rate{N: 1, Per: gap}
	client, server := s.connect(t.TempDir())
	start := time.Now()
	for id := range calls {
		client.call(id, "write", "{}")
	}
	for range calls {
		server.answer(textResult("ok"))
		client.expect("ok")
	}
	equal(t, "they were paced", time.Since(start) >= (calls-1)*gap, true)
}

func TestRefusedWriteIsSentAgainAfterTheWaitInItsText(t *testing.T) {
	client, server := newTestServer(t, "s").connect(t.TempDir())
	client.call(1, "write", "{}")
	start := time.Now()
	server.answer(errorResult("Error: Rate limit exceeded. Try again in 120ms."))
	server.answer(textResult("written"), "write")
	equal(t, "it waited", time.Since(start) >= 120*time.Millisecond, true)
	client.expect(`"id":1`, "written")
}

func TestWriteThatMayHaveBegunIsNotSentAgain(t *testing.T) {
	client, server := newTestServer(t, "s").connect(t.TempDir())
	for id, text := range []string{"Sent 3 of 5 messages, then: rate limit exceeded", "503 Service Unavailable"} {
		client.call(id, "write", "{}")
		server.answer(errorResult(text))
		client.expect("Outcome unknown", text)
	}
	expectNoMore(client, server)
}

func TestSilentWriteIsCancelledAndItsOutcomeUnknown(t *testing.T) {
	s := newTestServer(t, "s")
	s.Tools = map[string]Tool{"write": {Timeouts: Timeouts{FirstByte: 20 * time.Millisecond}}}
	client, server := s.connect(t.TempDir())
	client.call(1, "write", "{}")
	server.expect("write")
	client.expect("Outcome unknown", "silent for 20ms", "tools.write.timeouts.first_byte")
	got := server.expect().Raw + server.expect().Raw
	equal(t, "cancelled", strings.Contains(got, `"requestId":1`), true)
	expectNoMore(client, server)
}

func TestConfiguredEffectOverridesAnnotations(t *testing.T) {
	s := newTestServer(t, "s")
	s.Tools = map[string]Tool{"read": {Effect: Write}, "write": {Effect: Idempotent}}
	client, server := s.connect(t.TempDir())
	client.call(1, "read", "{}")
	server.answer(errorResult("bad gateway"))
	client.expect("Outcome unknown")
	client.call(2, "write", "{}")
	server.answer(errorResult("bad gateway"))
	server.answer(textResult("done"))
	client.expect("done")
}

func TestProgressNeverGoesBackOnARetry(t *testing.T) {
	client, server := newTestServer(t, "s").connect(t.TempDir())
	client.send(`"id":1,"method":"tools/call","params":{"name":"read","_meta":{"progressToken":"p"}}`)
	report := func(n string) {
		server.send(`"method":"notifications/progress","params":{"progressToken":"p","progress":` + n + `}`)
	}
	first := server.expect()
	report("2")
	server.reply(first, errorResult("bad gateway"))
	server.expect(`"progressToken":"p"`)
	report("1")
	report("3")
	client.expect(`"progress":2`)
	client.expect(`"progress":3`)
}
