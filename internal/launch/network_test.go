package launch

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func pemOf(label, text string) string {
	return "-----BEGIN " + label + "-----\n" + text + "\n-----END " + label + "-----\n"
}

func (l launched) trusted(variable string) string { return string(read(l.getenv(variable))) }

func TestEachVariableTrustsWhatItDidAndTheRunsAuthority(t *testing.T) {
	corp, other := pemOf("CERTIFICATE", "corp"), pemOf("CERTIFICATE", "other")
	l := machine{
		files: map[string]string{"corp.pem": pemOf("PRIVATE KEY", "secret") + strings.TrimSpace(corp), "certs/a.pem": other, "certs/a.0": other},
		env:   []string{"NODE_EXTRA_CA_CERTS=~/corp.pem", "AWS_CA_BUNDLE=~/corp.pem", "SSL_CERT_DIR=~/certs"},
	}.launch(t, "python")
	for _, name := range []string{"NODE_EXTRA_CA_CERTS", "AWS_CA_BUNDLE"} {
		if got := l.trusted(name); got != runAuthority+corp {
			t.Errorf("%s names a file that holds\n%s", name, got)
		}
	}
	for name, others := range map[string]int{"SSL_CERT_FILE": 1, "REQUESTS_CA_BUNDLE": 0} {
		got := l.trusted(name)
		if !strings.HasPrefix(got, runAuthority) || strings.Count(got, "BEGIN CERTIFICATE") < 50 || strings.Count(got, "\nother\n") != others {
			t.Errorf("%s lacks the public authorities, the user's folder or the run's own", name)
		}
	}
	// Setting these would override settings files, and their readers turn to the others.
	l.wantEnv("CURL_CA_BUNDLE=", "GIT_SSL_CAINFO=", "HTTP_PROXY=")
}

func TestUsersNodeOptionsAreKept(t *testing.T) {
	temp := filepath.Join(t.TempDir(), "with space")
	if err := os.Mkdir(temp, 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("TMPDIR", temp)
	l := machine{env: []string{"NODE_OPTIONS=--max-old-space-size=64"}}.launch(t, "node")
	preload := filepath.Join(l.Folder, "preload.cjs")
	l.wantEnv(`NODE_OPTIONS=--require "` + strings.ReplaceAll(preload, `\`, `\\`) + `" --max-old-space-size=64`)
	if text := string(read(preload)); !strings.Contains(text, `"api.openai.com:443"`) || strings.Contains(text, "password@") {
		t.Errorf("the preload, which others can read, should name the hosts and not the password:\n%s", text)
	}
}

func TestProjectsOwnDefaultForPythonPathIsNotHidden(t *testing.T) {
	for file, text := range map[string]string{"project/Makefile": "export PYTHONPATH ?= src", "project/.env": "PYTHONPATH=src"} {
		m := machine{files: map[string]string{file: text}}
		m.launch(t, "make").wantEnv("PYTHONPATH=")

		m.env = []string{"PYTHONPATH=mine"}
		l := m.launch(t, "make")
		l.wantEnv("PYTHONPATH=" + filepath.Join(l.Folder, "python") + string(filepath.ListSeparator) + "mine")
	}
}

func TestProgramRunsWithoutTheProxyIfItsFilesCannotBeWritten(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "missing")
	t.Setenv("TMPDIR", missing)
	t.Setenv("TMP", missing)
	machine{}.launch(t, "python").wantLeftAlone("cannot write")
}

func TestOriginalUndoesTheRun(t *testing.T) {
	own := []string{"HTTPS_PROXY=http://corp", "NODE_OPTIONS=--x", "OPENAI_BASE_URL=https://a.example"}
	outer := machine{env: own}.launch(t, "sh")
	got := slices.DeleteFunc(Original(outer.env), func(entry string) bool {
		return strings.HasPrefix(entry, "HOME=") || strings.HasPrefix(entry, "USERPROFILE=") || strings.HasPrefix(entry, runVariable)
	})
	if !slices.Equal(got, own) {
		t.Errorf("got %q, want %q", got, own)
	}
	if inner := (machine{env: outer.env}).launch(t, "sh"); inner.Network["HTTPS_PROXY"] != "http://corp" || inner.Network["SSL_CERT_FILE"] != "" {
		t.Errorf("an inner run would reach the network by %v", inner.Network)
	}
}

func TestLoopbackIsExemptFromProxy(t *testing.T) {
	for own, want := range map[string]string{"": "127.0.0.1", ".corp": ".corp,127.0.0.1"} {
		machine{env: []string{"https_proxy=http://proxy", "no_proxy=" + own}}.launch(t, "python").wantEnv("NO_PROXY="+want, "no_proxy="+want)
	}
	machine{env: []string{"https_proxy=http://proxy", "NO_PROXY=*"}}.launch(t, "python").wantEnv("NO_PROXY=*")
	machine{}.launch(t, "python").wantEnv("NO_PROXY=127.0.0.1,localhost")
	machine{protect: []string{"localhost:8443"}}.launch(t, "python").wantEnv("NO_PROXY=127.0.0.1")
}

func TestProviderInNoProxyIsReportedAndItsBaseURLRewritten(t *testing.T) {
	machine{env: []string{"NO_PROXY=.corp,api.anthropic.com"}}.launch(t, "claude").wantNote("api.anthropic.com will not")
	machine{env: []string{"NO_PROXY=.openai.azure.com"}}.launch(t, "python").wantNote("*.openai.azure.com")
	l := machine{env: []string{"NO_PROXY=.corp", "ANTHROPIC_BASE_URL=https://llm.corp"}}.launch(t, "claude")
	if l.wantEnv("ANTHROPIC_BASE_URL=G/anthropic"); len(l.Notes) > 0 {
		t.Errorf("the notes are %q", l.Notes)
	}
}

func TestClientWithProxyOfItsOwnIsLeftToIt(t *testing.T) {
	const proxy = "HTTPS_PROXY=http://proxy"
	for client, file := range map[string]string{"codex": ".codex/.env", "gemini": ".gemini/.env", "python": "project/.env", "aider": ".env"} {
		w := machine{files: map[string]string{file: proxy}}
		w.launch(t, client).wantLeftAlone("HTTPS_PROXY")

		if w.env = []string{proxy}; client != "codex" { // whose file overrides the environment
			w.launch(t, client).wantRead()
		}
	}
	machine{files: map[string]string{"project/.env": "REQUESTS_CA_BUNDLE=corp.pem"}}.launch(t, "python").wantLeftAlone("REQUESTS_CA_BUNDLE")
}

func TestHTTPProxyAloneServesTheAgentsThatWouldUseIt(t *testing.T) {
	for client, want := range map[string]string{"claude": "http://proxy", "python": ""} {
		if got := (machine{env: []string{"HTTP_PROXY=http://proxy"}}).launch(t, client).Network["HTTPS_PROXY"]; got != want {
			t.Errorf("%s reaches HTTPS hosts through %q, want %q", client, got, want)
		}
	}
}

func TestOtherSystemsGetOnlyWhatCannotBreakAProgram(t *testing.T) {
	for _, goos := range []string{"darwin", "windows"} {
		python := machine{goos: goos, env: []string{"OPENAI_BASE_URL=https://api.openai.com/v1"}}.launch(t, "python")
		python.wantEnv("HTTPS_PROXY=", "NO_PROXY=", "SSL_CERT_FILE=", "REQUESTS_CA_BUNDLE=", "WEIR_PROXY="+proxyURL, "OPENAI_BASE_URL=G/openai/v1")
		if python.trusted("NODE_EXTRA_CA_CERTS") != runAuthority || !strings.Contains(python.Advice(nil), "--protect") {
			t.Errorf("%s: Node does not trust the run, or the advice is %q", goos, python.Advice(nil))
		}

		codex := machine{goos: goos}.launch(t, "codex")
		codex.wantRead("api.openai.com")
		if codex.wantEnv("SSL_CERT_FILE="); !codex.AgentOnly || codex.trusted("CODEX_CA_CERTIFICATE") != runAuthority {
			t.Errorf("%s: Codex should trust the run, and be the only one read", goos)
		}

		asked := machine{goos: goos, protect: []string{"api.openai.com"}}.launch(t, "python")
		if asked.wantRead("api.openai.com"); asked.AgentOnly || !strings.HasPrefix(asked.trusted("SSL_CERT_FILE"), runAuthority) {
			t.Errorf("%s: --protect did not reach every runtime", goos)
		}
	}
}
