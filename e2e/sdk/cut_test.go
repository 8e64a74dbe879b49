package sdk

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/weir/weir/e2e/harness"
	"github.com/weir/weir/internal/testkit/outside"
	"github.com/weir/weir/weirtest"
)

// A cut is the start of a recorded stream, or all of it.
type cut struct {
	name    string
	dialect weirtest.Dialect
	body    string
	whole   bool
}

// streamKinds tells a recording's dialect by its URL, and the event without
// which its answer is not complete.
var streamKinds = []struct {
	path    string
	dialect weirtest.Dialect
	final   *regexp.Regexp
}{
	{"/chat/completions", weirtest.Chat, regexp.MustCompile(`"finish_reason": ?"`)},
	{"/responses", weirtest.Responses, regexp.MustCompile(`"type": ?"response.completed"`)},
	{"/messages", weirtest.Messages, regexp.MustCompile(`"stop_reason": ?"`)},
	{":streamGenerateContent", weirtest.Gemini, regexp.MustCompile(`"finishReason"`)},
}

func recordedCuts(t *testing.T) (cuts []cut) {
	t.Helper()
	for _, file := range outside.Files(t, "recordings/*.json") {
		var exchanges []struct {
			URL, Body string
			Headers   map[string]string
		}
		data, err := os.ReadFile(file)
		if err == nil {
			err = json.Unmarshal(data, &exchanges)
		}
		if err != nil {
			t.Fatal(err)
		}
		for i, x := range exchanges {
			if strings.HasPrefix(x.Headers["content-type"], "text/event-stream") {
				cuts = append(cuts, cutsOf(t, fmt.Sprintf("%s[%d]", filepath.Base(file), i), x.URL, x.Body)...)
			}
		}
	}
	return cuts
}

// cutsOf returns the whole stream, and then each start of it. One that has the final
// event counts as whole too.
func cutsOf(t *testing.T, name, url, body string) []cut {
	t.Helper()
	events := regexp.MustCompile(`(?s).*?\r?\n\r?\n`).FindAllString(body, -1)
	for _, kind := range streamKinds {
		final := slices.IndexFunc(events, kind.final.MatchString)
		if !strings.Contains(url, kind.path) || final < 0 {
			continue
		}
		cuts := []cut{{name, kind.dialect, body, true}}
		for n := range events {
			cuts = append(cuts, cut{fmt.Sprintf("%s cut after %d events", name, n), kind.dialect, strings.Join(events[:n], ""), n > final})
		}
		return cuts
	}
	t.Fatalf("%s is not a complete stream in any dialect", name)
	return nil
}

// replay serves the cut whose index is the call's prompt. It ends the body
// cleanly, which is the ending that is hardest to tell from success.
func replay(t *testing.T, cuts []cut) (url string, calls []call) {
	t.Helper()
	number := regexp.MustCompile(`cut number (\d+)`)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		i, _ := strconv.Atoi(string(number.FindSubmatch(body)[1]))
		w.Header().Set("Content-Type", "text/event-stream")
		w.(http.Flusher).Flush()
		fmt.Fprint(w, cuts[i].body)
	}))
	t.Cleanup(server.Close)
	for i, c := range cuts {
		calls = append(calls, call{c.dialect, fmt.Sprint("cut number ", i), true})
	}
	return server.URL, calls
}

// noRetryConfig keeps weir from retrying or tripping, which would only add waits.
const noRetryConfig = `upstreams:
  openai:    {retry: {attempts: 1}, breaker: {failures: off, ratio: off}}
  anthropic: {retry: {attempts: 1}, breaker: {failures: off, ratio: off}}
  gemini:    {retry: {attempts: 1}, breaker: {failures: off, ratio: off}}
`

func TestNoCutOfARecordedStreamLooksCompleteToAnSDK(t *testing.T) {
	t.Parallel()
	cuts := recordedCuts(t)
	url, calls := replay(t, cuts)
	config := filepath.Join(t.TempDir(), "weir.yaml")
	if err := os.WriteFile(config, []byte(noRetryConfig), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, c := range clients(t) {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			env := harness.Env(t, append(pointAt(url), "WEIR_CONFIG="+config, noRetries+"=1")...)
			direct, fooled := c.run(t, env, calls), 0
			for i, got := range c.underWeir(t).run(t, env, calls) {
				switch {
				case cuts[i].whole && (got.Error != "" || got != direct[i]):
					t.Errorf("%s: %+v, but without weir %+v", cuts[i].name, got, direct[i])
				case !cuts[i].whole && got.Error == "":
					t.Errorf("%s: no error, and the text %q", cuts[i].name, got.Text)
				case !cuts[i].whole && direct[i].Error == "":
					fooled++
				}
			}
			t.Logf("of %d streams, %d were cut yet looked complete without weir", len(cuts), fooled)
			if fooled == 0 {
				t.Error("the SDKs noticed every cut by themselves, so this shows nothing")
			}
		})
	}
}
