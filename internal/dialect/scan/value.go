package scan

import (
	"encoding/json"

	"github.com/tidwall/gjson"
)

// maxDepth is encoding/json's bound on nesting.
const maxDepth = 10_000

// Valid reports whether data is JSON nested no deeper than 10,000. Use it in
// place of gjson's check, which is quicker but recurses without a bound: a few
// megabytes of brackets overflow the stack, and that ends the process.
func Valid(data []byte) bool {
	if len(data) <= maxDepth {
		return gjson.ValidBytes(data)
	}
	return json.Valid(data)
}
