package policy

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
