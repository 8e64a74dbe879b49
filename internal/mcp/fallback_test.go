package mcp

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/policy"
)

const weather = `{"content":[{"type":"text","text":"sunny"}],"structuredContent":{"sky":"clear"}}`

func TestReadFallsBackToAnotherServerWithRenamedArguments(t *testing.T) {
	t.Setenv("SECRET", "the first server's")
	s, fallback := newTestServer(t, "s"), newTestServer(t, "spare")
	s.Policy.Retry.Attempts = 1
	client, server := s.connect(t.TempDir(), Tier{&fallback.Server, "look", map[string]string{"a": "b", "b": "a", "gone": ""}})
	client.call(1, "read", `{"a":1,"b":2,"c.d":12345678901234567890,"gone":4}`)
	server.answer(errorResult("bad gateway"))

	other := fallback.nextProcess()
	other.answer(initializeResult, `"initialize"`, `"capabilities":{}`)
	other.expect(notificationInitialized)
	other.answer(toolList, methodListTools)
	other.answer(weather, `"name":"look"`, `{"a":2,"b":1,"c.d":12345678901234567890}`)
	result := client.expect(`"id":1`, "sunny").Get("result")
	notice := result.Get("content.0.text").Str
	equal(t, notice, strings.Contains(notice, "s/read did not answer (it reported an outage)") && strings.Contains(notice, "spare/look"), true)
	equal(t, "in structured content", result.Get("structuredContent.weir_notice").Str, notice)
	equal(t, "_meta", result.Get("_meta.weir").Raw, `{"degraded":"fallback","source":"spare/look"}`)
	equal(t, "the first server's key", server.secret, "the first server's")
	equal(t, "the fallback's key", other.secret, "")
	equal(t, "fallbacks", client.readStatus().Fallbacks, 1)

	client.send(`"id":2,"method":"tools/list"`)
	server.answer(toolList)
	equal(t, "a shape is promised", client.expect().Get("result.tools.0.outputSchema").Exists(), false)
}

func TestFallbackMaySpeakAnotherRevisionAndItsErrorMasksNothing(t *testing.T) {
	s, fallback := newTestServer(t, "s"), newTestServer(t, "spare")
	s.Policy.Retry.Attempts = 1
	client, server := s.connect(t.TempDir(), Tier{Server: &fallback.Server, Tool: "look"})
	client.call(1, "read", "{}")
	server.answer(errorResult("bad gateway"))

	other := fallback.nextProcess()
	other.send(`"id":` + other.expect(`"initialize"`).Get("id").Raw + `,"error":{"code":-32601,"message":"no"}`)
	other.answer("{}", methodDiscover, "2026-07-28")
	other.answer(toolList, methodListTools, "2026-07-28")
	other.answer(`{"resultType":"input_required","requestState":"x"}`, methodCallTool, "2026-07-28")
	client.expect("s/read is unavailable", "bad gateway")
}

// fillCache runs an agent whose read is answered, and waits until the cache holds
// that answer.
func fillCache(t *testing.T, s *testServer, state string) {
	client, server := s.connect(state, Tier{})
	for id, tool := range []string{"read", "put", "write"} {
		client.call(id, tool, `{"city":"Oslo","days":1}`)
		server.answer(weather)
		equal(t, "a healthy result", client.expect().Get("result").Raw, weather)
	}
	client.call(3, "read", `{"city":"Oslo","days":1}`)
	server.answer(errorResult("no such city"))
	client.expect("no such city")
	equal(t, "error", client.stop(), nil)
}

func TestLastGoodAnswerServesOnlyTheSameRead(t *testing.T) {
	s, state := newTestServer(t, "s"), t.TempDir()
	fillCache(t, s, state)
	client, server := s.connect(state, Tier{})
	if _, err := client.weir.Trip("s", policy.Forever); err != nil {
		t.Fatal(err)
	}
	client.call(1, "read", `{"days":1, "city":"Oslo"}`)
	client.expect("sunny", "from the cache", "old and may be out of date", `"degraded":"stale"`, noticeField)
	client.call(2, "read", `{"city":"Bergen","days":1}`)
	client.expect("unavailable until further notice", "switched off by hand")
	for _, tool := range []string{"put", "write"} {
		client.call(3, tool, `{"city":"Oslo","days":1}`)
		client.expect("unavailable")
	}
	client.send(`"id":4,"method":"tools/list"`)
	server.answer(toolList)
	client.expect(`"properties":{"weir_notice":{"type":"string"}}`)
}

func TestCacheIsNotSharedAcrossFoldersOrEnvironments(t *testing.T) {
	for name, change := range map[string]func(*testing.T, *testServer){
		"folder":    func(t *testing.T, s *testServer) { s.Dir = t.TempDir() },
		"env":       func(_ *testing.T, s *testServer) { s.Env = map[string]string{"SECRET": "b"} },
		"inherited": func(t *testing.T, _ *testServer) { t.Setenv("SECRET", "b") },
		"age":       func(_ *testing.T, s *testServer) { s.StaleFor = time.Nanosecond },
	} {
		t.Run(name, func(t *testing.T) {
			s, state := newTestServer(t, "s"), t.TempDir()
			s.Policy.Retry.Attempts = 1
			fillCache(t, s, state)
			change(t, s)
			client, server := s.connect(state, Tier{})
			client.call(1, "read", `{"city":"Oslo","days":1}`)
			server.answer(errorResult("bad gateway"))
			client.expect("unavailable")
		})
	}
}

func TestAgentCanStartWhileItsServerIsDown(t *testing.T) {
	s, state := newTestServer(t, "s"), t.TempDir()
	fillCache(t, s, state)
	s.listener.Close() // Every server process now dies at once.
	client := newAgent(t, state, &s.Server, Tier{})
	client.send(`"id":0,"method":"initialize","params":` + initializeParams)
	client.expect(initializeResult)
	client.send(`"id":1,"method":"tools/list"`)
	client.expect(`"name":"look"`)
	client.call(2, "read", `{"city":"Oslo","days":1}`)
	client.expect("sunny", "from the cache")
}

func TestStateHoldsNoSecret(t *testing.T) {
	t.Setenv("INHERITED", "hunter2")
	s, state := newTestServer(t, "s"), t.TempDir()
	s.Env = map[string]string{"SECRET": "hunter2"}
	fillCache(t, s, state)
	err := filepath.WalkDir(state, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		for _, secret := range []string{"hunter2", s.Command[2], "Oslo"} {
			equal(t, secret+" is in "+path, strings.Contains(path+string(data), secret), false)
		}
		return err
	})
	equal(t, "error", err, nil)
}
