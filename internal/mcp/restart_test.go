package mcp

import (
	"testing"
	"time"
)

func TestKilledServerLosesNoReadAndRepeatsNoWrite(t *testing.T) {
	s := newStage(t, "s")
	client, server := s.connect(t.TempDir())
	for id, tool := range []string{"read", "put", "write"} {
		client.call(id, tool, "{}")
		server.expect(tool)
	}
	client.send(`"id":3,"method":"resources/read","params":{"uri":"a:b"}`)
	server.expect("a:b")
	server.die()
	client.expect(`"id":2`, `"isError":true`, "Outcome unknown", "s/write", "exit status 1")

	server = s.restarted()
	again := map[string]bool{}
	for range 3 {
		request := server.expect()
		again[request.Get("params.name").Str+request.Get("params.uri").Str] = true
		server.reply(request, said("again"))
		client.expect("again")
	}
	equal(t, "what was sent again", again["read"] && again["put"] && again["a:b"], true)
	quiet(client, server)
}

func TestUnknownMethodIsNotRepeated(t *testing.T) {
	s := newStage(t, "s")
	client, server := s.connect(t.TempDir())
	client.send(`"id":1,"method":"x/launch"`)
	server.expect("x/launch")
	server.die()
	client.expect(`"id":1,"error"`, "outcome unknown")
	quiet(client, s.restarted())
}

func TestNewServerIsToldWhatTheOldOneWas(t *testing.T) {
	s := newStage(t, "s")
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
	server.die()
	server = s.restarted()
	server.answer("{}", methodSubscribe, "kept")
	quiet(client, server)
}

func TestToolListIsServedDuringARestart(t *testing.T) {
	s := newStage(t, "s")
	client, server := s.connect(t.TempDir())
	server.die()
	server = s.started()
	client.send(`"id":1,"method":"tools/list"`)
	client.expect(tools)
	client.send(`"id":2,"method":"ping"`)
	client.expect(`"id":2,"result":{}`)

	client.call(3, "write", "{}") // It was never sent, so it can wait.
	server.answer(welcome, hello)
	server.expect(noteInitialized)
	client.expect(noteToolsChanged)
	request := server.expect()
	if request.Get("method").Str == methodListTools {
		server.reply(request, tools)
		request = server.expect()
	}
	server.reply(request, said("written"))
	client.expect(`"id":3`, "written")
}

func TestCrashLoopBacksOffAndCallsSayUntilWhen(t *testing.T) {
	s := newStage(t, "s")
	s.Policy.Retry.Base, s.Policy.Retry.Jitter = time.Hour, 0
	client, server := s.connect(t.TempDir())
	server.die()
	s.started().die()
	client.call(1, "read", "{}")
	result := client.expect(`"isError":true`, "s/read is unavailable until", "Answer the rest", "say what is missing")
	equal(t, "an hour to wait", time.Until(result.Get("result._meta.weir.retry_at").Time()) > 59*time.Minute, true)
}

func TestAnswerForADeadServerNeverReachesItsSuccessor(t *testing.T) {
	s := newStage(t, "s")
	client, server := s.connect(t.TempDir())
	server.send(`"id":0,"method":"elicitation/create","params":{"message":"Keep it?"}`)
	old := client.expect(`"id":0`)
	server.die()
	client.expect(noteCancelled, `"requestId":0`)

	server = s.restarted()
	server.send(`"id":0,"method":"elicitation/create","params":{"message":"Delete it?"}`)
	fresh := client.expect("Delete it?")
	client.reply(old, `{"action":"accept"}`)
	client.reply(fresh, `{"action":"decline"}`)
	server.expect(`"id":0`, "decline")
	quiet(client, server)
}

func TestRestartWithoutAHandshakeKeepsTheSubscription(t *testing.T) {
	s := newStage(t, "s")
	client, server := newAgent(t, t.TempDir(), &s.Server), s.started()
	client.send(`"id":1,"method":"tools/list","params":{` + modern + `}`)
	server.answer(`{"tools":[],"ttlMs":60000}`)
	client.expect(`"ttlMs":60000`)
	listen := `"id":2,"method":"subscriptions/listen","params":{` + modern + `}`
	client.send(listen)
	server.expect(listen)
	server.die()

	server = s.started()
	client.send(`"id":3,"method":"tools/list","params":{` + modern + `}`)
	client.expect(`"ttlMs":0`)
	server.answer("{}", methodDiscover, "2026-07-28")
	server.expect(listen)
}

func TestCallThatKillsItsServerIsGivenUp(t *testing.T) {
	s := newStage(t, "s")
	client, server := s.connect(t.TempDir())
	client.call(1, "read", "{}")
	for range maxCrashes {
		server.expect(methodCallTool)
		server.die()
		server = s.restarted()
	}
	client.expect("unavailable")
	quiet(client, server)
}

func TestHungServerIsReplaced(t *testing.T) {
	s := newStage(t, "s")
	s.Policy.Retry.Attempts, s.Timeouts.FirstByte = 1, 50*time.Millisecond
	client, _ := s.connect(t.TempDir())
	client.call(1, "read", "{}")
	client.expect("unavailable", "silent for 50ms")
	s.restarted()
}
