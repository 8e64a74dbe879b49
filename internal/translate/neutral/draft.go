package neutral

import (
	"bytes"

	"github.com/weir/weir/internal/dialect/scan"
)

// draft is a call as far as it has come.
type draft struct {
	Call
	arguments []byte
	sealed    bool

	// These follow the arguments as they grow, so that they are checked only when
	// they may have ended, and not at every fragment.
	depth             int
	inString, escaped bool
}

func (d *draft) add(fragment string) {
	d.arguments = append(d.arguments, fragment...)
	for _, c := range []byte(fragment) {
		switch {
		case d.escaped:
			d.escaped = false
		case c == '"':
			d.inString = !d.inString
		case d.inString:
			d.escaped = c == '\\'
		case c == '{':
			d.depth++
		case c == '}':
			d.depth--
		}
	}
}

// whole reports whether the arguments are a JSON object.
func (d *draft) whole() bool {
	return d.depth == 0 && bytes.HasSuffix(bytes.TrimSpace(d.arguments), []byte("}")) && scan.Valid(d.arguments)
}
