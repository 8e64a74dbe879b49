package mcp

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestUnknownMessagesPassUntouchedBothWays(t *testing.T) {
	client, server := newTestServer(t, "s").connect(t.TempDir())
	const odd = `{"z":12345678901234567890,"a":1.50,"<é>":[null],"_meta":{"x/y":{}}}`
	for i, way := range [][2]*peer{{client.peer, server}, {server, client.peer}} {
		from, to := way[0], way[1]
		for _, fields := range []string{`"method":"x/note","params":` + odd, fmt.Sprintf(`"id":%d,"method":"x/ask","params":%s`, 7+i, odd)} {
			from.send(fields)
			equal(t, "message", to.expect().Raw, `{"jsonrpc":"2.0",`+fields+`}`)
		}
		failure := fmt.Sprintf(`"id":%d,"error":{"code":-7,"message":"no","data":%s}`, 7+i, odd)
		to.send(failure)
		from.expect(failure)
	}
	call := `"id":"c","method":"tools/call","params":{"new":` + odd + `,"name":"read","arguments":` + odd + `}`
	client.send(call)
	server.answer(odd, call)
	client.expect(`"id":"c","result":` + odd)
}

func TestMessagesKeepTheirOrder(t *testing.T) {
	client, server := newTestServer(t, "s").connect(t.TempDir())
	const n = 30
	for i := range n {
		client.call(i, "write", "{}")
		client.send(fmt.Sprintf(`"method":"x/after-%d"`, i))
	}
	for i := range n {
		server.answer(textResult("ok"), fmt.Sprintf(`"id":%d,`, i))
		server.send(fmt.Sprintf(`"method":%s`, server.expect(fmt.Sprint("x/after-", i)).Get("method").Raw))
	}
	for i := range n {
		client.expect(fmt.Sprintf(`"id":%d,`, i))
		client.expect(fmt.Sprint("x/after-", i))
	}
}

func TestOnlyProtocolReachesTheClient(t *testing.T) {
	client, server := newTestServer(t, "s").connect(t.TempDir())
	fmt.Fprint(server.w, "Listening on stdio\n\n{\"level\":\"info\"}\n[INFO] ready\n42\n{\"jsonrpc\":\r\n")
	fmt.Fprint(client.w, "oops\n")
	expectNoMore(client, server)
}

func TestLargeMessagesPass(t *testing.T) {
	client, server := newTestServer(t, "s").connect(t.TempDir())
	large := strings.Repeat("x", 1<<20)
	client.call(1, "read", `{"a":"`+large+`"}`)
	server.answer(textResult(large), large)
	client.expect(large)
}

func TestCancellationReachesTheCurrentAttemptAndIsNoError(t *testing.T) {
	client, server := newTestServer(t, "s").connect(t.TempDir())
	client.call(1, "read", "{}")
	server.answer(errorResult("503 Service Unavailable"))
	retry := server.expect(methodCallTool)
	client.send(`"method":"notifications/cancelled","params":{"requestId":1,"reason":"bored"}`)
	server.expect(notificationCancelled, `"requestId":`+retry.Get("id").Raw, "bored")
	server.reply(retry, textResult("too late"))
	expectNoMore(client, server)
	equal(t, "errors", client.readStatus().Errors, 1)
}

func TestUnlistedToolIsLookedUpOnEveryPage(t *testing.T) {
	s := newTestServer(t, "s")
	client, server := newAgent(t, t.TempDir(), &s.Server), s.nextProcess()
	client.send(`"id":1,"method":"tools/call","params":{"name":"read",` + statelessMeta + `}`)
	server.answer(`{"tools":[],"nextCursor":"2"}`, methodListTools, "2026-07-28")
	server.answer(toolList, `"cursor":"2"`, "2026-07-28")
	server.answer(errorResult("bad gateway"), `"id":1`)
	server.answer(textResult("found"), methodCallTool)
	client.expect(`"id":1`, "found")
}

func TestEmptyCursorIsNotTheEndOfAStatelessList(t *testing.T) {
	s := newTestServer(t, "s")
	client, server := newAgent(t, t.TempDir(), &s.Server), s.nextProcess()
	client.send(`"id":1,"method":"tools/call","params":{"name":"read",` + statelessMeta + `}`)
	server.answer(`{"tools":[{"name":"first"}],"nextCursor":""}`, methodListTools)
	server.answer(string(setField([]byte(toolList), "nextCursor", "")), `"cursor":""`) // A cursor is followed only once.
	server.answer(errorResult("bad gateway"), `"id":1`)
	server.answer(textResult("found"), methodCallTool)
	client.expect(`"id":1`, "found")

	server.hangUp()
	s.nextProcess()
	client.send(`"id":2,"method":"tools/list","params":{` + statelessMeta + `}`)
	client.expect(`"name":"first"`)
}

func TestChangedToolIsNoLongerTakenForARead(t *testing.T) {
	client, server := newTestServer(t, "s").connect(t.TempDir())
	server.send(`"method":"` + notificationToolsChanged + `"`)
	client.expect(notificationToolsChanged)
	client.call(1, "read", "{}")
	server.answer(`{"tools":[{"name":"read"}]}`, methodListTools)
	server.answer(errorResult("bad gateway"), methodCallTool)
	client.expect("Outcome unknown")
}

func TestPipedRequestsAreAnsweredBeforeTheEnd(t *testing.T) {
	client, server := newTestServer(t, "s").connect(t.TempDir())
	client.call(1, "write", "{}")
	client.hangUp()
	server.answer(textResult("done"), methodCallTool)
	client.expect("done")
	<-client.ended
	equal(t, "error", client.stop(), nil)
	equal(t, "the server's last line", server.expect().Raw, "")
}

func TestClientThatHasClosedItsOutputLeavesNothingWaiting(t *testing.T) {
	s := newTestServer(t, "s")
	s.Timeouts.FirstByte, s.Tools = 200*time.Millisecond, map[string]Tool{"write": {Timeouts: Timeouts{FirstByte: time.Hour}}}
	client, server := s.connect(t.TempDir())
	client.call(1, "write", "{}")
	client.send(`"id":2,"method":"resources/read","params":{"uri":"a:b"}`)
	call := server.expect(methodCallTool)
	server.expect("a:b")
	server.send(`"id":"before","method":"elicitation/create"`)
	client.expect("elicitation")
	client.hangUp()
	server.expect(`"id":"before","error"`)
	server.send(`"id":"after","method":"roots/list"`)
	client.expect(`"id":2,"error"`, "timeouts.first_byte")
	equal(t, "the later question is refused", strings.Contains(server.expect().Raw+server.expect().Raw, `"id":"after","error"`), true)
	server.reply(call, textResult("done"))
	client.expect(`"id":1`, "done")
	<-client.ended
}

func TestServerThatNeverAnswersEndsTheRelay(t *testing.T) {
	s := newTestServer(t, "s")
	client := newAgent(t, t.TempDir(), &s.Server)
	s.nextProcess().hangUp()
	<-client.ended
	equal(t, "error", fmt.Sprint(client.stop()), "s: its server ended (exit status 1) before it answered anything")

	s.Command = []string{"KEY=hunter2", "server"}
	client = newAgent(t, t.TempDir(), &s.Server)
	<-client.ended
	equal(t, "error", fmt.Sprint(client.stop()), "s: its command was not found")
}
