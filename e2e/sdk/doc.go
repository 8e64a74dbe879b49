// Package sdk tests weir against the official OpenAI, Anthropic and Google SDKs,
// in Go and in Node. It needs Node.js 20 or later and npm, and installs the
// pinned Node SDKs itself.
package sdk
