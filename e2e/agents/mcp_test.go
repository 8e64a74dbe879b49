//go:build linux

package agents

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/e2e/harness"
	"github.com/weir/weir/weirtest"
)

// mcpTask has Claude Code make calls of the reference servers, each of which is
// started by front and then its own command.
type mcpTask struct {
	*task
	front []string
}

func newMCPTask(t *testing.T, front ...string) mcpTask {
	k := mcpTask{newTask(t, claude), front}
	k.env = append(k.env, "ENABLE_TOOL_SEARCH=false")
	return k
}

func referenceServer(name string) string {
	return harness.Path("agents/node_modules/@modelcontextprotocol/server-" + name + "/dist/index.js")
}

// run returns the MCP tools that the model was offered, and the results that it read.
func (k mcpTask) run(calls ...weirtest.ToolCall) (tools, results []string) {
	type server struct {
		Command string   `json:"command"`
		Args    []string `json:"args"`
	}
	servers := map[string]server{}
	for name, argument := range map[string]string{"everything": "stdio", "filesystem": "."} {
		command := slices.Concat(k.front, []string{"node", referenceServer(name), argument})
		servers[name] = server{command[0], command[1:]}
	}
	settings, err := json.Marshal(servers)
	if err != nil {
		k.t.Fatal(err)
	}
	k.write("mcp.json", `{"mcpServers":%s}`, settings)
	k.args = append(slices.Clone(claude.args), "--mcp-config", k.path("mcp.json"), "--allowedTools", "mcp__everything,mcp__filesystem")

	k.provider = weirtest.New(weirtest.Config{Answer: func(r *weirtest.Request) weirtest.Answer {
		if done := len(r.ToolResults); isTurn(r) && done < len(calls) {
			return weirtest.Answer{ToolCalls: calls[done : done+1]}
		}
		return weirtest.Answer{Text: k.sentence()}
	}})
	k.finish()

	last := k.turns()[len(k.turns())-1].Request
	for _, tool := range last.Tools {
		if strings.HasPrefix(tool.Name, "mcp__") {
			tools = append(tools, fmt.Sprintf("%+v", tool))
		}
	}
	slices.Sort(tools)
	for _, result := range last.ToolResults {
		results = append(results, strings.NewReplacer(k.home, "HOME", k.word, "WORD").Replace(result))
	}
	return tools, results
}

var readWord = weirtest.ToolCall{Name: "mcp__filesystem__read_text_file", Arguments: `{"path":"word.txt"}`}

func TestClaudeSeesTheReferenceServersAsItDoesDirectly(t *testing.T) {
	t.Parallel()
	calls := []weirtest.ToolCall{
		readWord,
		{Name: "mcp__filesystem__write_file", Arguments: `{"path":"new.txt","content":"hello"}`},
		{Name: "mcp__filesystem__read_text_file", Arguments: `{"path":"missing.txt"}`},
		{Name: "mcp__everything__get-sum", Arguments: `{"a":20,"b":22}`},
		{Name: "mcp__everything__get-structured-content", Arguments: `{"location":"Chicago"}`},
		{Name: "mcp__everything__trigger-long-running-operation", Arguments: `{"duration":1,"steps":2}`},
	}
	wantTools, want := newMCPTask(t).run(calls...)
	k := newMCPTask(t, harness.Weir(t), "mcp", "--")
	gotTools, got := k.run(calls...)

	if !slices.Equal(gotTools, wantTools) {
		t.Errorf("the tools with weir: %q\nwithout: %q", gotTools, wantTools)
	}
	if !slices.Equal(got, want) || !strings.Contains(got[0], "WORD") || !strings.Contains(got[3], "42") {
		t.Errorf("the results with weir: %q\nwithout: %q", got, want)
	}
	if status, err := k.weir("status").Output(); !strings.Contains(string(status), "server-everything/get-sum") {
		t.Errorf("the calls did not pass through weir: %v\n%s", err, status)
	}
}

// Claude Code shows its model only the structured content of a result that has any.
func TestClaudesModelReadsThatAResultIsStale(t *testing.T) {
	t.Parallel()
	k := newMCPTask(t, harness.Weir(t), "mcp")
	k.front = append(k.front, "--config", k.path("tools.yaml"), "--name", "files", "--")
	k.write("tools.yaml", "upstreams: {files: {api: mcp, command: [any]}}\nfallbacks: {files: [cache]}")
	k.run(readWord)
	if out, err := k.weir("trip", "files").CombinedOutput(); err != nil {
		t.Fatalf("weir trip: %v\n%s", err, out)
	}
	_, got := k.run(readWord, weirtest.ToolCall{Name: readWord.Name, Arguments: `{"path":"other.txt"}`})
	if !strings.Contains(got[0], "WORD") || !strings.Contains(got[0], "from the cache") || !strings.Contains(got[1], "say what is missing") {
		t.Errorf("the model read %q", got)
	}
}

// Codex gives a server few variables unless it is told otherwise.
func TestFlagsOfWeirRunReachTheWeirThatAnAgentStarts(t *testing.T) {
	settings := map[string]struct{ file, text string }{
		claude.name:   {".claude.json", `{"mcpServers":{"probe":{"command":%q,"args":["mcp","probe"]}}}`},
		codex.name:    {".codex/config.toml", `mcp_servers.probe = {command = %q, args = ["mcp", "probe"]}`},
		gemini.name:   {".gemini/settings.json", `{"security":{"folderTrust":{"enabled":false}},"mcpServers":{"probe":{"command":%q,"args":["mcp","probe"]}}}`},
		opencode.name: {".config/opencode/opencode.json", `{"mcp":{"probe":{"type":"local","command":[%q,"mcp","probe"]}}}`},
	}
	forEachAgent(t, func(t *testing.T, a agent) {
		k := newTask(t, a)
		k.write(settings[a.name].file, settings[a.name].text, harness.Weir(t))
		// The probe starts only with this file and with no fallbacks, since its tier lacks a variable.
		k.write("probe.yaml", `upstreams:
  openai:    {url: %[1]s/v1}
  anthropic: {url: %[1]s}
  gemini:    {url: %[1]s}
  probe:     {api: mcp, command: [sh, -c, 'touch "$0"; exec node "$1"', %[2]q, %[3]q]}
  spare:     {api: mcp, command: ['${UNSET}']}
fallbacks: {probe: [spare]}`, k.localURL(), k.path("started"), referenceServer("everything"))
		k.flags = []string{"--config", k.path("probe.yaml"), "--no-fallback"}
		k.finish()
		if _, err := os.Stat(k.path("started")); err != nil {
			t.Errorf("%v\n%s", err, k.diagnostics())
		}
	})
}
