package mcp

import (
	"testing"
	"time"

	"github.com/tidwall/gjson"
)

const testFallbackAfter = 50 * time.Millisecond

// overdueRead has a read answered at once, and then leaves the next unanswered until the
// call has reached its fallback. It returns that read as each of the servers got it.
func overdueRead(t *testing.T) (client *agent, server, other *peer, first, second gjson.Result) {
	s, fallback := newTestServer(t, "s"), newTestServer(t, "spare")
	s.Policy.FallbackAfter = testFallbackAfter
	client, server = s.connect(t.TempDir(), Tier{Server: &fallback.Server, Tool: "look"})
	client.call(1, "read", "{}")
	server.answer(textResult("quick"))
	client.expect("quick")

	client.send(`"id":2,"method":"tools/call","params":{"name":"read","_meta":{"progressToken":"p"}}`)
	first = server.expect(methodCallTool)
	other = fallback.nextProcess()
	other.answer(initializeResult, `"initialize"`)
	other.expect(notificationInitialized)
	other.answer(toolList, methodListTools)
	return client, server, other, first, other.expect(methodCallTool)
}

func TestReadFarSlowerThanUsualMovesOnAndItsLateAnswerIsLearned(t *testing.T) {
	client, server, other, first, second := overdueRead(t)
	other.reply(second, textResult("spare"))
	client.expect(`"id":2`, "spare", "far longer than usual", "fallback_after")

	time.Sleep(10 * testFallbackAfter)
	server.send(`"method":"notifications/progress","params":{"progressToken":"p","progress":1}`)
	server.reply(first, textResult("late"))
	expectNoMore(client, server)

	client.call(3, "read", "{}")
	request := server.expect(methodCallTool)
	time.Sleep(3 * testFallbackAfter)
	server.reply(request, textResult("as slow as before"))
	equal(t, "result", client.expect().Get("result").Raw, textResult("as slow as before"))
	equal(t, "calls of the fallback", len(other.lines), 0)
}

func TestSlowReadIsWaitedForWhenItsFallbackFails(t *testing.T) {
	for _, failure := range []string{"bad gateway", "no such city", "out of credits"} {
		client, server, other, first, second := overdueRead(t)
		other.reply(second, errorResult(failure))
		time.Sleep(testFallbackAfter)
		server.reply(first, textResult("late"))
		equal(t, "result after "+failure, client.expect(`"id":2`).Get("result").Raw, textResult("late"))
		expectNoMore(client, server)
	}
}

func TestCancellationReachesAnOverdueRead(t *testing.T) {
	client, server, other, _, _ := overdueRead(t)
	client.send(`"method":"notifications/cancelled","params":{"requestId":2}`)
	server.expect(notificationCancelled, `"requestId":2`)
	other.expect(notificationCancelled)
}

func TestSlowReadStaysWithoutAUsualTimeOrATierThatCouldAnswer(t *testing.T) {
	s, fallback := newTestServer(t, "s"), newTestServer(t, "spare")
	s.Policy.FallbackAfter = time.Millisecond
	for name, tier := range map[string]Tier{"no usual time": {Server: &fallback.Server, Tool: "look"}, "an empty cache": {}} {
		client, server := s.connect(t.TempDir(), tier)
		if tier.isCache() {
			client.call(1, "read", `{"another":"question"}`)
			server.answer(textResult("quick"))
			client.expect("quick")
		}
		client.call(2, "read", "{}")
		request := server.expect(methodCallTool)
		time.Sleep(4 * testFallbackAfter)
		server.reply(request, textResult("slow"))
		equal(t, "result with "+name, client.expect().Get("result").Raw, textResult("slow"))
		equal(t, "errors with "+name, client.readStatus().Errors, 0)
	}
}
