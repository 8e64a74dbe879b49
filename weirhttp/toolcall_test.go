package weirhttp_test

import (
	"strings"
	"testing"
	"testing/synctest"

	"github.com/weir/weir/weirhttp"
)

func TestHalfAToolCallIsNeverRestartedInTheSameStream(t *testing.T) {
	const half = `data: {"choices":[{"index":0,"delta":{"tool_calls":[{"index":0,"id":"a","function":{"name":"run","arguments":"{\"cmd\":\"rm"}}]}}]}` + "\n\n"
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, play(then(events(half), drop), ok), weirhttp.Options{})
		got := r.post(chatURL, "", askStreamed)
		if r.expect(got, 200, "weir-attempts: 1"); !strings.HasPrefix(got.body, half+`data: {"error"`) || strings.Contains(got.body, "[DONE]") {
			t.Error(got.body)
		}
	})
}
