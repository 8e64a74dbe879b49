// Package mcp is weir mcp: a proxy between an MCP client and its server, which
// paces and retries tool calls, trips their circuits, and falls back.
//
// It relays JSON-RPC messages and implements neither a client nor a server, so a
// method or field that it does not know passes through unchanged. It supports the
// protocol's revisions that begin with an initialize handshake, and the stateless
// ones (2026-07-28 and later), in which each request names its own revision.
//
// # The path of a tool call
//
//	client ─ relay ─ request ─ call ─ engine ─ backend ─ connection ─ transport ─ server
//
// The relay reads the client's messages, and handles each as a request. A request
// to call a tool becomes a call, which the engine takes down its tiers: the tool
// itself, and then its fallbacks. For each attempt, the call gets the current
// connection from the tier's backend, and makes one exchange on it. The response
// is classified, so that the engine can decide whether to retry or to move on.
//
// # Reading order
//
// The client's side:
//
//   - server.go: the settings of a server and its tools.
//   - relay.go: [Serve], and the loop that reads the client.
//   - request.go: the order of messages, and requests other than tool calls.
//   - call.go: a tool call, and its attempts.
//   - classify.go: whether an error is a throttle, an outage or the caller's fault.
//   - fallback.go: the later tiers, which are other servers and the cache.
//   - slow.go: moving on to them from a read that is far slower than usual.
//   - notice.go: what the model is told about a degraded or failed call.
//
// The server's side:
//
//   - backend.go: keeping a server running.
//   - session.go: the state that must be replayed or cancelled when it restarts.
//   - watchdog.go: telling a server that has hung from one that is busy.
//   - copy.go: trying a read on a second copy of the server, to find out which.
//   - renew.go: telling a lost HTTP session from an outage.
//   - catalog.go: what is known of its tools.
//   - identity.go: its name, and which agents share its limits and cached answers.
//   - dependencies.go: its circuits and limits, in the engine's terms.
//   - connection.go: one run of a server.
//   - exchange.go: one request and its response, with their timeouts.
//
// The transports, and what they carry:
//
//   - stdio.go: one message to a line, for the client and for a child process.
//   - process.go and its two platform files: a server that is a child process.
//   - http.go: a server on Streamable HTTP.
//   - message.go: reading, writing and editing JSON-RPC messages.
//
// # Secrets
//
// A server's command, URL, headers and environment may hold secrets, and so may
// the text of its errors. weir's own messages and its shared state never quote
// them. Errors here are clauses such as "its server has hung", which are shown
// after the name of a server or tool.
package mcp
