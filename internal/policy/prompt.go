package policy

import "time"

// Prompt identifies a request's text by hashes of some of its prefixes, shortest
// first. The last is the whole text. Providers cache prompts by their prefixes, so
// two prompts that have a prefix in common can share that much of a cache. A prompt
// that begins with the whole of an earlier one is the next turn of its conversation.
//
// The nil Prompt is a request with no text for a model.
type Prompt []Prefix

// Prefix is the start of a prompt.
type Prefix struct {
	Hash uint64
	// Size is its length, in bytes of text.
	Size int
	// Landmark says that every prompt which starts in this way lists this prefix.
	// The others are listed only by prompts that end soon after them.
	Landmark bool
}

// Whole returns the last prefix of p, which must not be empty.
func (p Prompt) Whole() Prefix { return p[len(p)-1] }

// Reuse says how much of a prompt the dependency has read before, as far as the
// calling process knows. The zero Reuse is none.
type Reuse struct {
	// Longest is the longest prefix that it has read, which in a conversation is the
	// last turn.
	Longest PrefixUse
	// Later is the longest that it has read since then, if there is one, such as a
	// system prompt that other agents have used.
	Later PrefixUse
}

// PrefixUse is the last use of one of a prompt's prefixes.
type PrefixUse struct {
	// Size is the prefix's, and Share the part of the prompt that it makes up.
	Size  int
	Share float64
	// Age is the time since an attempt that had the prefix left, and was accepted.
	Age time.Duration
}
