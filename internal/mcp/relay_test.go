package mcp

import (
	"fmt"
	"strings"
	"testing"
)

func TestUnknownMessagesPassUntouchedBothWays(t *testing.T) {
	client, server := newStage(t, "s").connect(t.TempDir())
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
	client, server := newStage(t, "s").connect(t.TempDir())
	const n = 30
	for i := range n {
		client.call(i, "write", "{}")
		client.send(fmt.Sprintf(`"method":"x/after-%d"`, i))
	}
	for i := range n {
		server.answer(said("ok"), fmt.Sprintf(`"id":%d,`, i))
		server.send(fmt.Sprintf(`"method":%s`, server.expect(fmt.Sprint("x/after-", i)).Get("method").Raw))
	}
	for i := range n {
		client.expect(fmt.Sprintf(`"id":%d,`, i))
		client.expect(fmt.Sprint("x/after-", i))
	}
}

func TestOnlyProtocolReachesTheClient(t *testing.T) {
	client, server := newStage(t, "s").connect(t.TempDir())
	fmt.Fprint(server.w, "Listening on stdio\n\n{\"level\":\"info\"}\n[INFO] ready\n42\n{\"jsonrpc\":\r\n")
	fmt.Fprint(client.w, "oops\n")
	quiet(client, server)
}

func TestLargeMessagesPass(t *testing.T) {
	client, server := newStage(t, "s").connect(t.TempDir())
	large := strings.Repeat("x", 1<<20)
	client.call(1, "read", `{"a":"`+large+`"}`)
	server.answer(said(large), large)
	client.expect(large)
}

func TestCancellationReachesTheSendUnderWayAndCountsForNothing(t *testing.T) {
	client, server := newStage(t, "s").connect(t.TempDir())
	client.call(1, "read", "{}")
	server.answer(complained("503 Service Unavailable"))
	retry := server.expect(methodCallTool)
	client.send(`"method":"notifications/cancelled","params":{"requestId":1,"reason":"bored"}`)
	server.expect(noteCancelled, `"requestId":`+retry.Get("id").Raw, "bored")
	server.reply(retry, said("too late"))
	quiet(client, server)
	equal(t, "errors", client.readStatus().Errors, 1)
}

func TestUnlistedToolIsLookedUpOnEveryPage(t *testing.T) {
	s := newStage(t, "s")
	client, server := newAgent(t, t.TempDir(), &s.Server), s.started()
	client.send(`"id":1,"method":"tools/call","params":{"name":"read",` + modern + `}`)
	server.answer(`{"tools":[],"nextCursor":"2"}`, methodListTools, "2026-07-28")
	server.answer(tools, `"cursor":"2"`, "2026-07-28")
	server.answer(complained("bad gateway"), `"id":1`)
	server.answer(said("found"), methodCallTool)
	client.expect(`"id":1`, "found")
}

func TestChangedToolIsNoLongerTakenForARead(t *testing.T) {
	client, server := newStage(t, "s").connect(t.TempDir())
	server.send(`"method":"` + noteToolsChanged + `"`)
	client.expect(noteToolsChanged)
	client.call(1, "read", "{}")
	server.answer(`{"tools":[{"name":"read"}]}`, methodListTools)
	server.answer(complained("bad gateway"), methodCallTool)
	client.expect("Outcome unknown")
}

func TestPipedRequestsAreAnsweredBeforeTheEnd(t *testing.T) {
	client, server := newStage(t, "s").connect(t.TempDir())
	client.call(1, "write", "{}")
	client.die()
	server.answer(said("done"), methodCallTool)
	client.expect("done")
	<-client.ended
	equal(t, "error", client.leave(), nil)
	equal(t, "the server's last line", server.expect().Raw, "")
}

func TestServerThatNeverAnswersIsAMistake(t *testing.T) {
	s := newStage(t, "s")
	client := newAgent(t, t.TempDir(), &s.Server)
	s.started().die()
	<-client.ended
	equal(t, "error", fmt.Sprint(client.leave()), "s: its server ended (exit status 1) before it answered anything")

	s.Command = []string{"KEY=hunter2", "server"}
	client = newAgent(t, t.TempDir(), &s.Server)
	<-client.ended
	equal(t, "error", fmt.Sprint(client.leave()), "s: its command was not found")
}
