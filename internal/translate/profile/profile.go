// Package profile holds what differs between the servers and models that speak
// one format: the parameters that they refuse, their caps, their rules for ids.
package profile

import (
	"cmp"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync"
)

// Server is who serves an API, where that makes a difference.
type Server uint8

// The servers.
const (
	Other Server = iota
	OpenAI
	Anthropic
	Google
	Mistral
	DeepSeek
	Ollama
)

// Profile describes one model at one server.
type Profile struct {
	Server Server
	Model  string
	// MaxOutput is the most that the model can be asked to write. Zero means unknown.
	MaxOutput int
	// Home says that this is the upstream, and so the account, that the caller addressed.
	Home bool

	name    string // Model, less any vendor's prefix
	family  string // claude, gpt, o, gemini or ""
	version int    // 405 for 4.5
}

// Of returns the profile of a model at u.
func Of(u *url.URL, model string) Profile {
	p := Profile{Server: serverAt(u), Model: model, name: strings.ToLower(model[strings.LastIndexByte(model, '/')+1:])}
	if m := versioned().FindStringSubmatch(p.name); m != nil {
		major, _ := strconv.Atoi(m[2]) // the pattern allows only digits
		minor, _ := strconv.Atoi(m[3])
		p.family, p.version = strings.Split(m[1], "-")[0], major*100+minor
	}
	p.MaxOutput = p.knownCap()
	return p
}

// versioned matches claude-3-5-haiku, claude-opus-4-5-20251101, gpt-4o, o3 and
// gemini-2.5-pro, and does not take a date for a minor version.
var versioned = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?:^|\.)(claude-(?:[a-z]+-)?|gpt-|gemini-|o)(\d)(?:[.-](\d{1,2})\b)?`)
})

func serverAt(u *url.URL) Server {
	switch host := strings.ToLower(u.Hostname()); {
	case host == "api.openai.com", host == "chatgpt.com", strings.HasSuffix(host, ".openai.azure.com"):
		return OpenAI
	case host == "api.anthropic.com":
		return Anthropic
	case strings.HasSuffix(host, ".googleapis.com"):
		return Google
	case strings.HasSuffix(host, ".mistral.ai"):
		return Mistral
	case host == "api.deepseek.com":
		return DeepSeek
	case host == "ollama.com", u.Port() == "11434":
		return Ollama
	}
	return Other
}

func (p Profile) named(part string) bool { return strings.Contains(p.name, part) }

func (p Profile) knownCap() int {
	switch {
	case p.ClaudeBefore(305), p.GPTBefore(400), p.named("gpt-4-turbo"):
		return 4096
	case p.ClaudeBefore(307), p.GeminiBefore(205), p.name == "gpt-4", p.name == "deepseek-chat":
		return 8192
	case p.family == "gpt" && (p.named("gpt-4o") || p.named("-chat")):
		return 16384
	case p.ClaudeBefore(405) && p.named("opus"):
		return 32000
	case p.GPTBefore(500):
		return 32768
	case p.ClaudeBefore(406), p.ClaudeBefore(500) && !p.named("opus"):
		return 64000
	case p.family == "gemini":
		return 65535
	case p.OSeries():
		return 100000
	case p.family != "":
		return 128000
	}
	return 0
}

// Lower returns a cap on output that the model accepts. Zero stays zero.
func (p Profile) Lower(tokens int) int { return min(tokens, cmp.Or(p.MaxOutput, tokens)) }

// ClaudeBefore reports whether the model is a Claude older than version, where
// 4.5 is written 405.
func (p Profile) ClaudeBefore(version int) bool { return p.family == "claude" && p.version < version }

// ClaudeFrom reports whether the model is a Claude of version or later.
func (p Profile) ClaudeFrom(version int) bool { return p.family == "claude" && p.version >= version }

// GeminiBefore is ClaudeBefore for Gemini.
func (p Profile) GeminiBefore(version int) bool { return p.family == "gemini" && p.version < version }

// GPTBefore is ClaudeBefore for GPT.
func (p Profile) GPTBefore(version int) bool { return p.family == "gpt" && p.version < version }

// Reasons reports whether the model is one of OpenAI's that reason, and so
// refuse max_tokens, stop sequences and settings for sampling.
func (p Profile) Reasons() bool { return p.OSeries() || p.family == "gpt" && p.version >= 500 }

// FixedSampling reports whether the model refuses temperature, top_p and top_k.
func (p Profile) FixedSampling() bool { return p.Reasons() || p.ClaudeFrom(407) }

// OnlyResponses reports whether OpenAI serves the model in no other format.
func (p Profile) OnlyResponses() bool { return p.named("codex") || p.Reasons() && p.named("-pro") }

// OSeries reports whether the model is o1, o3 or one of their kin.
func (p Profile) OSeries() bool { return p.family == "o" }

// Mistral reports whether Mistral's rules for ids and roles hold. Its models
// bring them along to other servers, in their templates.
func (p Profile) Mistral() bool { return p.Server == Mistral || p.named("stral") || p.named("xtral") }

// Unsigned is the signature that Gemini accepts on a call that it did not make.
const Unsigned = "skip_thought_signature_validator"

// Caller describes who an answer is written for.
type Caller struct {
	// Primary is where the conversation will go next.
	Primary Profile
	// IDs gives out call ids that the primary accepts.
	IDs *IDs
	// Home says that the answer comes from the primary's own upstream.
	Home bool
	// Usage says that a Chat Completions stream is to end with a chunk of usage.
	Usage bool
	// Stores says that the caller leaves its Responses in the provider's store.
	Stores bool
	// Wrapped says that Gemini's answers go inside Code Assist's envelope.
	Wrapped bool
}
