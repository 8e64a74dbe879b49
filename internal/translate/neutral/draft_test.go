package neutral

import "testing"

func TestArgumentsAreWholeOnlyAtTheirLastByte(t *testing.T) {
	const arguments = `{"a":"}\"}\\","b":{"c":"{"}}`
	var d draft
	for i := range len(arguments) {
		if d.add(arguments[i : i+1]); d.whole() != (i == len(arguments)-1) {
			t.Errorf("after %s, whole is %v", d.arguments, d.whole())
		}
	}
}
