package mcp

import (
	"bufio"
	"bytes"
	"context"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/e2e/harness"
)

// reference returns the script of a reference server.
func reference(t *testing.T, name string) string {
	t.Helper()
	harness.Check(t, harness.InstallNode("mcp/node"))
	return harness.Path("mcp/node/node_modules/@modelcontextprotocol/server-" + name + "/dist/index.js")
}

// tour returns what the client saw of target, in a folder of its own.
func tour(t *testing.T, generation, name string, target ...string) []string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	parent, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "node", slices.Concat([]string{harness.Path("mcp/node/tour.mjs"), generation, name}, target)...)
	cmd.Dir, cmd.Env, cmd.Stderr, cmd.WaitDelay = parent, harness.Env(t), &stderr, time.Second
	out, err := cmd.Output()
	if err != nil || strings.Contains(stderr.String(), "weir:") {
		t.Fatalf("%v\n%s", err, &stderr)
	}
	return strings.Split(strings.ReplaceAll(string(out), parent, "HERE"), "\n")
}

// compare checks that a tour is the same with weir as without, and that it failed
// only where it was meant to.
func compare(t *testing.T, generation, name string, direct, withWeir []string) {
	t.Helper()
	want := tour(t, generation, name, direct...)
	got := tour(t, generation, name, slices.Concat([]string{harness.Weir(t), "mcp"}, withWeir)...)
	if len(got) != len(want) {
		t.Fatalf("%d steps with weir, and %d without", len(got), len(want))
	}
	for i := range want {
		if got[i] != want[i] {
			t.Errorf("with weir: %.1000s\n  without: %.1000s", got[i], want[i])
		}
		meant := slices.ContainsFunc([]string{"no ", "bad ", "cancel", "outside", "missing"}, func(s string) bool { return strings.HasPrefix(want[i], s) })
		if failed := strings.Contains(want[i], `{"failed":`) || strings.Contains(want[i], `"isError":true`); failed != meant {
			t.Errorf("the tour went astray: %.1000s", want[i])
		}
	}
}

func TestReferenceServersBehaveAsTheyDoDirectly(t *testing.T) {
	for _, generation := range []string{"v1", "v2"} {
		for name, argument := range map[string]string{"everything": "stdio", "filesystem": "."} {
			t.Run(generation+"/"+name, func(t *testing.T) {
				t.Parallel()
				server := []string{"node", reference(t, name), argument}
				compare(t, generation, name, server, append([]string{"--"}, server...))
			})
		}
	}
}

func TestReferenceServerOverHTTPBehavesAsItDoesDirectly(t *testing.T) {
	t.Parallel()
	server := exec.CommandContext(t.Context(), "node", "--import", harness.Path("mcp/node/loopback.mjs"), reference(t, "everything"), "streamableHttp")
	server.Env = harness.Env(t)
	out, err := server.StdoutPipe()
	if err == nil {
		err = server.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Wait() }) // it is killed

	lines := bufio.NewScanner(out)
	for lines.Scan() && strings.Trim(lines.Text(), "0123456789") != "" {
		t.Log(lines.Text())
	}
	url := []string{"http://127.0.0.1:" + lines.Text() + "/mcp"}
	for _, generation := range []string{"v1", "v2"} {
		compare(t, generation, "everything", url, url)
	}
}
