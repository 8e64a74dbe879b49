package weirtest_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/testkit/outside"
	"github.com/weir/weir/weirtest"
)

// eventNames lists a stream's kinds of event in order, without repeats in a row.
func eventNames(body string) (names []string) {
	for line := range strings.Lines(body) {
		if name, ok := strings.CutPrefix(line, "event: "); ok {
			names = append(names, strings.TrimSpace(name))
		}
	}
	return slices.Compact(names)
}

func TestRecordedRequestsGetTheEventsAndHeadersOfTheRealAnswer(t *testing.T) {
	c := limited(weirtest.Limit{N: 100}, weirtest.Limit{Unit: weirtest.Tokens, N: 1e6},
		weirtest.Limit{Unit: weirtest.InputTokens, N: 1e6}, weirtest.Limit{Unit: weirtest.OutputTokens, N: 1e6})
	for file, s := range map[string]sample{"anthropic-stream.json": messages, "openai-stream.json": responses} {
		data, err := os.ReadFile(outside.Files(t, "recordings/"+file)[0])
		if err != nil {
			t.Fatal(err)
		}
		recorded := gjson.GetBytes(data, "0")
		s.body = recorded.Get("request").Str
		simulate(t, c, func(t *testing.T, r *rig) {
			got := r.post(s)
			// The real answer may have more: an item of reasoning comes first.
			rest := eventNames(recorded.Get("body").Str)
			for _, name := range eventNames(got.body) {
				i := slices.Index(rest, name)
				if i < 0 {
					t.Fatalf("%s has no %s at that point", file, name)
				}
				rest = rest[i+1:]
			}
			if len(rest) > 0 {
				t.Errorf("%s goes on with %v", file, rest)
			}
			for name := range recorded.Get("headers").Map() {
				if strings.Contains(name, "ratelimit") && got.header.Get(name) == "" {
					t.Errorf("%s has %s", file, name)
				}
			}
		})
	}
}
