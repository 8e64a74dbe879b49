package weirhttp_test

import (
	"testing"

	"github.com/weir/weir/weirhttp"
)

func TestToolThatAFallbackWasNotOfferedIsNamed(t *testing.T) {
	simulate(t, "", func(t *testing.T) {
		r := newTiered(t, "backup/spare", func(_, _ *weirhttp.Upstream, _ hosts) {})
		r.down()
		const body = `{"model":"m","input":"hi","tools":[{"type":"function","name":"f"},{"type":"web_search"}]}`
		r.expect(r.post(responsesURL, "", body), 200, "weir-omitted: web_search")
	})
}
