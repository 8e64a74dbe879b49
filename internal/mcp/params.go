package mcp

import (
	"context"
	"encoding/base64"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// paramHeaders is the arguments that a tool's schema asks to have repeated as
// HTTP headers, since revision 2026-07-28. A client on stdio sends none.
type paramHeaders map[string]string

type paramHeadersKey struct{}

func withParamHeaders(ctx context.Context, schema, arguments gjson.Result) context.Context {
	h := paramHeaders{}
	h.collect(schema, arguments)
	return context.WithValue(ctx, paramHeadersKey{}, h)
}

func paramHeadersFrom(ctx context.Context) paramHeaders {
	h, _ := ctx.Value(paramHeadersKey{}).(paramHeaders)
	return h
}

func (h paramHeaders) collect(schema, arguments gjson.Result) {
	for name, property := range schema.Get("properties").ForEach {
		value, header := arguments.Get(gjson.Escape(name.Str)), property.Get("x-mcp-header").Str
		switch {
		case value.IsObject():
			h.collect(property, value)
		case header == "" || value.Type == gjson.Null || value.IsArray():
		case value.Type == gjson.Number:
			h["Mcp-Param-"+header] = strconv.FormatInt(value.Int(), 10)
		default:
			h["Mcp-Param-"+header] = headerValue(value.String())
		}
	}
}

// headerValue encodes text that a header could not carry as it is.
func headerValue(text string) string {
	const prefix, suffix = "=?base64?", "?="
	if text == strings.TrimSpace(text) && !strings.HasPrefix(text, prefix) &&
		!strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		return text
	}
	return prefix + base64.StdEncoding.EncodeToString([]byte(text)) + suffix
}
