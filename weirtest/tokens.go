package weirtest

import (
	"strings"
	"unicode"

	"github.com/tidwall/gjson"
)

// imageTokens is the cost of an attachment, whatever its size in bytes.
const imageTokens = 1000

// CountTokens counts text as the provider does: one token for each mark, and one for
// every five letters or digits of a word, rounded up. As with a real tokenizer,
// the bytes in a token depend on the text: about four in English.
func CountTokens(text string) int {
	tokens, run := 0, 0
	for _, r := range text {
		switch {
		case unicode.IsSpace(r):
			run = 0
		case r < unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r)):
			if run%5 == 0 {
				tokens++
			}
			run++
		default:
			tokens++
			run = 0
		}
	}
	return tokens
}

// promptTokens counts the parts of a request that a model would read.
func promptTokens(body gjson.Result) (n int) {
	for key, value := range body.ForEach {
		switch key.Str {
		case "messages", "input", "contents", "system", "instructions", "systemInstruction", "tools":
			n += valueTokens(value)
		}
	}
	return n
}

func valueTokens(v gjson.Result) (n int) {
	if v.Type != gjson.JSON {
		return CountTokens(v.Str)
	}
	for key, value := range v.ForEach {
		if value.Type == gjson.String && (key.Str == "data" || isDataURL(key.Str, value.Str)) {
			n += imageTokens
		} else {
			n += valueTokens(value)
		}
	}
	return n
}

func isDataURL(key, value string) bool {
	return strings.HasSuffix(key, "url") && strings.HasPrefix(value, "data:")
}
