package mcp

import (
	"testing"
	"time"
)

func TestKilledServerLosesNoReadAndRepeatsNoWrite(t *testing.T) {
	s := newTestServer(t, "s")
	client, server := s.connect(t.TempDir())
	for id, tool := range []string{"read", "put", "write"} {
		client.call(id, tool, "{}")
		server.expect(tool)
	}
	client.send(`"id":3,"method":"resources/read","params":{"uri":"a:b"}`)
	server.expect("a:b")
	server.hangUp()
	client.expect(`"id":2`, `"isError":true`, "Outcome unknown", "s/write", "exit status 1")

	server = s.nextInitializedProcess()
	again := map[string]bool{}
	for range 3 {
		request := server.expect()
		again[request.Get("params.name").Str+request.Get("params.uri").Str] = true
		server.reply(request, textResult("again"))
		client.expect("again")
	}
	equal(t, "what was sent again", again["read"] && again["put"] && again["a:b"], true)
	expectNoMore(client, server)
}

func TestUnknownMethodIsNotRepeated(t *testing.T) {
	s := newTestServer(t, "s")
	client, server := s.connect(t.TempDir())
	client.send(`"id":1,"method":"x/launch"`)
	server.expect("x/launch")
	server.hangUp()
	client.expect(`"id":1,"error"`, "outcome unknown")
	expectNoMore(client, s.nextInitializedProcess())
}

func TestNewServerIsToldWhatTheOldOneWas(t *testing.T) {
	s := newTestServer(t, "s")
	client, server := s.connect(t.TempDir())
	for _, request := range []string{
		`"resources/subscribe","params":{"uri":"kept"}`,
		`"resources/subscribe","params":{"uri":"dropped"}`,
		`"resources/unsubscribe","params":{"uri":"dropped"}`,
	} {
		client.send(`"id":1,"method":` + request)
		server.answer("{}", request)
		client.expect()
	}
	server.hangUp()
	server = s.nextInitializedProcess()
	server.answer("{}", methodSubscribe, "kept")
	expectNoMore(client, server)
}

func TestToolListIsServedDuringARestart(t *testing.T) {
	s := newTestServer(t, "s")
	client, server := s.connect(t.TempDir())
	server.hangUp()
	server = s.nextProcess()
	client.send(`"id":1,"method":"tools/list"`)
	client.expect(toolList)
	client.send(`"id":2,"method":"ping"`)
	client.expect(`"id":2,"result":{}`)

	client.call(3, "write", "{}") // It was never sent, so it can wait.
	server.answer(initializeResult, initializeParams)
	server.expect(notificationInitialized)
	client.expect(notificationToolsChanged)
	request := server.expect()
	if request.Get("method").Str == methodListTools {
		server.reply(request, toolList)
		request = server.expect()
	}
	server.reply(request, textResult("written"))
	client.expect(`"id":3`, "written")
}

func TestCrashLoopBacksOffAndCallsSayUntilWhen(t *testing.T) {
	s := newTestServer(t, "s")
	s.Policy.Retry.Base, s.Policy.Retry.Jitter = time.Hour, 0
	client, server := s.connect(t.TempDir())
	server.hangUp()
	s.nextProcess().hangUp()
	client.call(1, "read", "{}")
	result := client.expect(`"isError":true`, "s/read is unavailable until", "Answer the rest", "say what is missing")
	equal(t, "an hour to wait", time.Until(result.Get("result._meta.weir.retry_at").Time()) > 59*time.Minute, true)
}

func TestAnswerForADeadServerNeverReachesItsSuccessor(t *testing.T) {
	s := newTestServer(t, "s")
	client, server := s.connect(t.TempDir())
	server.send(`"id":0,"method":"elicitation/create","params":{"message":"Keep it?"}`)
	old := client.expect(`"id":0`)
	server.hangUp()
	client.expect(notificationCancelled, `"requestId":0`)

	server = s.nextInitializedProcess()
	server.send(`"id":0,"method":"elicitation/create","params":{"message":"Delete it?"}`)
	fresh := client.expect("Delete it?")
	client.reply(old, `{"action":"accept"}`)
	client.reply(fresh, `{"action":"decline"}`)
	server.expect(`"id":0`, "decline")
	expectNoMore(client, server)
}

func TestRestartWithoutAHandshakeKeepsTheSubscription(t *testing.T) {
	s := newTestServer(t, "s")
	client, server := newAgent(t, t.TempDir(), &s.Server), s.nextProcess()
	client.send(`"id":1,"method":"tools/list","params":{` + statelessMeta + `}`)
	server.answer(`{"tools":[],"ttlMs":60000}`)
	client.expect(`"ttlMs":60000`)
	listen := `"id":2,"method":"subscriptions/listen","params":{` + statelessMeta + `}`
	client.send(listen)
	server.expect(listen)
	server.hangUp()

	server = s.nextProcess()
	client.send(`"id":3,"method":"tools/list","params":{` + statelessMeta + `}`)
	client.expect(`"ttlMs":0`)
	server.answer("{}", methodDiscover, "2026-07-28")
	server.expect(listen)
}

func TestCallThatKillsItsServerIsGivenUp(t *testing.T) {
	s := newTestServer(t, "s")
	client, server := s.connect(t.TempDir())
	client.call(1, "read", "{}")
	for range maxCrashes {
		server.expect(methodCallTool)
		server.hangUp()
		server = s.nextInitializedProcess()
	}
	client.expect("unavailable")
	expectNoMore(client, server)
}

func TestHungServerIsReplaced(t *testing.T) {
	s := newTestServer(t, "s")
	s.Policy.Retry.Attempts, s.Timeouts.FirstByte = 1, 50*time.Millisecond
	client, _ := s.connect(t.TempDir())
	client.call(1, "read", "{}")
	client.expect("unavailable", "silent for 50ms", "weir's timeouts.first_byte")
	s.nextInitializedProcess()
}

func TestReadOnAHungServerIsAnsweredLongBeforeItsTimeout(t *testing.T) {
	t.Parallel()
	s := newTestServer(t, "s")
	s.Timeouts.FirstByte = time.Second / 2 // which is also how long a ping may take
	s.Tools = map[string]Tool{"read": {Timeouts: Timeouts{FirstByte: time.Hour}}}
	client, hung := s.connect(t.TempDir())
	client.call(3, "read", "{}")
	hung.answer(textResult("quick"), methodCallTool)
	client.expect("quick")
	client.call(1, "read", `{"what":"this"}`)
	hung.expect(methodCallTool)
	// A call that times out has the server pinged at once.
	client.call(2, "look", "{}")
	hung.expect(methodCallTool)
	for method := ""; method != methodPing; {
		method = hung.expect().Get("method").Str
	}
	client.send(`"method":"notifications/cancelled","params":{"requestId":2}`)

	for _, text := range []string{"from the copy", "from its replacement"} {
		server := s.nextInitializedProcess()
		request := server.expect()
		if request.Get("method").Str == methodListTools {
			server.reply(request, toolList)
			request = server.expect()
		}
		equal(t, "argument", request.Get("params.arguments.what").Str, "this")
		server.reply(request, textResult(text))
	}
	client.expect(`"id":1`, "from its replacement")
}
