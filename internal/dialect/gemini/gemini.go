// Package gemini is the dialect of Google's generateContent, as the Gemini API,
// Vertex and Code Assist speak it.
package gemini

import (
	"bytes"
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/dialect"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/rawjson"
)

// attachmentTokens is what an image of four tiles costs.
const attachmentTokens = 4 * 258

// Dialect implements dialect.Dialect.
type Dialect struct{}

// split reads a path that ends like /models/MODEL:METHOD. Code Assist's have no
// model.
func split(path string) (model, method string) {
	i := strings.LastIndexByte(path, ':')
	if i < 0 {
		return "", ""
	}
	if model = path[strings.LastIndexByte(path[:i], '/')+1 : i]; model == "v1internal" {
		model = ""
	}
	return model, path[i+1:]
}

// Kind implements dialect.Dialect.
func (Dialect) Kind(path string) dialect.Kind {
	switch _, method := split(path); method {
	case "generateContent", "streamGenerateContent":
		return dialect.Generation
	case "embedContent", "batchEmbedContents":
		return dialect.Embedding
	case "countTokens":
		return dialect.Count
	}
	return dialect.Other
}

// Inspect implements dialect.Dialect.
func (Dialect) Inspect(r *http.Request, body []byte) dialect.Request {
	var req dialect.Request
	if body == nil {
		return req
	}
	var chunks stream
	size := dialect.ScanRequest(body, attachmentTokens, func(key, value []byte) {
		switch string(key) {
		case "model":
			req.Model = strings.TrimPrefix(gjson.ParseBytes(value).Str, "models/")
		case "project": // Code Assist's, which outlasts a login's token
			req.Account = gjson.ParseBytes(value).Str
		case "tools":
			req.Stateful = hasMCPServers(value)
		case "generationConfig", "generation_config":
			config := gjson.ParseBytes(value)
			req.Size.MaxOutput = rawjson.Count(config.Get("maxOutputTokens")) + rawjson.Count(config.Get("max_output_tokens"))
			chunks.candidates = rawjson.Count(config.Get("candidateCount")) + rawjson.Count(config.Get("candidate_count"))
		}
	})
	model, method := split(r.URL.Path)
	req.Model = cmp.Or(model, req.Model)
	req.Size.Text, req.Size.Media = size.Text, size.Media

	// Without alt=sse a stream is one JSON array, which passes like a download.
	req.Document = method != "streamGenerateContent"
	if !req.Document && r.URL.Query().Get("alt") == "sse" {
		req.Events = chunks
	}
	return req
}

// hasMCPServers reports whether the provider is to call tools that may write.
func hasMCPServers(tools []byte) bool {
	if !bytes.Contains(tools, []byte("Servers")) && !bytes.Contains(tools, []byte("_servers")) {
		return false // as for most agents, whose tools are long
	}
	return slices.ContainsFunc(gjson.ParseBytes(tools).Array(), func(tool gjson.Result) bool {
		return rawjson.NonEmpty(tool.Get("mcpServers")) || rawjson.NonEmpty(tool.Get("mcp_servers"))
	})
}

// Answer implements dialect.Dialect.
func (Dialect) Answer(_ string, body []byte) dialect.Answer {
	var usage policy.Usage
	a := dialect.ScanAnswer(body, func(key, value []byte) {
		switch string(key) {
		case "usageMetadata":
			usage = readUsage(gjson.ParseBytes(value))
		case "response":
			usage = readUsage(gjson.GetBytes(value, "usageMetadata"))
		}
	})
	a.Usage = usage
	return a
}

func readUsage(counts gjson.Result) (u policy.Usage) {
	counts.ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "promptTokenCount":
			u.Input = rawjson.Count(value)
		case "candidatesTokenCount", "thoughtsTokenCount":
			u.Output += rawjson.Count(value)
		}
		return true
	})
	return u
}

// Authorize implements dialect.Dialect.
func (Dialect) Authorize(r *http.Request, key string) { r.Header.Set("X-Goog-Api-Key", key) }
