package dialect

import (
	"bytes"
	"math/bits"
	"sync"

	"github.com/cespare/xxhash/v2"

	"github.com/weir/weir/internal/policy"
)

const (
	// blockSize is how finely a long string is cut, so that two prompts which part
	// ways in the middle of one, such as a document and then a question, still match.
	blockSize = 4 << 10
	// shortestPiece is the shortest string at whose end a prefix may be listed. Shorter
	// ones, such as roles, only go into the hashes.
	shortestPiece = 16
	// lastPieces is how many prefixes are listed at the end of a prompt. That is where
	// the previous turn ended, unless this one adds very much.
	lastPieces = 48
	// Each landmark is a sixteenth longer than the last, and at least leastStep.
	landmarkStep, leastStep = 16, 1 << 10
	// bytesPerToken converts an attachment's tokens to the scale of text.
	bytesPerToken = 4
)

// The sections of a prompt, in the order in which a model reads them. A request may
// give them in any order.
const (
	toolsSection = iota
	systemSection
	messagesSection
	sections
)

// sectionOf returns the section that a request's top-level member holds, in any dialect.
func sectionOf(key []byte) (section int, ok bool) {
	switch string(key) {
	case "tools", "toolConfig":
		return toolsSection, true
	case "system", "instructions", "systemInstruction", "system_instruction":
		return systemSection, true
	case "messages", "input", "contents", "prompt":
		return messagesSection, true
	}
	return 0, false
}

// promptHasher makes a [policy.Prompt] from the strings that a scan of a request
// meets. It hashes them as they are, escapes and all. It leaves out the JSON around
// them, which clients change from turn to turn without changing what the model reads.
type promptHasher struct {
	// pieces has a prefix for each string or block so far. Each is hashed and
	// measured from the start of its own top-level member.
	pieces []policy.Prefix
	// member is the present member so far, whose pieces begin at index first.
	member policy.Prefix
	first  int
	// sections holds the pieces of each section, as indexes.
	sections [sections]struct{ from, to int }
	// listed is scratch space for finish.
	listed []policy.Prefix
}

var promptHashers = sync.Pool{New: func() any { return new(promptHasher) }}

// chain returns the hash of two things in sequence, given the hash of each.
func chain(first, second uint64) uint64 {
	const odd = 0x9e3779b97f4a7c15
	return (bits.RotateLeft64(first, 29) ^ second) * odd
}

// text adds a string that is the value of key, in an object that is the value of parent.
func (h *promptHasher) text(parent, key, value []byte) {
	// A marker for the cache moves at each turn, and a client may change a plain string
	// into a typed block to hold it. Claude Code's billing line differs in each request,
	// and is not part of the prompt.
	if string(key) == "type" || string(parent) == "cache_control" || bytes.HasPrefix(value, []byte("x-anthropic-billing-header:")) {
		return
	}
	for ; len(value) > blockSize; value = value[blockSize:] {
		h.add(value[:blockSize], blockSize)
	}
	h.add(value, len(value))
}

// add adds data, which counts as size bytes of text.
func (h *promptHasher) add(data []byte, size int) {
	h.member.Hash, h.member.Size = chain(h.member.Hash, xxhash.Sum64(data)), h.member.Size+size
	if size >= shortestPiece {
		h.pieces = append(h.pieces, h.member)
	}
}

// endMember files the strings since the last call under the top-level member key.
func (h *promptHasher) endMember(key []byte) {
	if section, ok := sectionOf(key); !ok {
		h.pieces = h.pieces[:h.first]
	} else if h.member.Size > 0 {
		if len(h.pieces) == h.first || h.pieces[len(h.pieces)-1] != h.member {
			h.pieces = append(h.pieces, h.member)
		}
		h.sections[section].from, h.sections[section].to = h.first, len(h.pieces)
	}
	h.member, h.first = policy.Prefix{}, len(h.pieces)
}

// finish returns the prompt, and makes h ready for another.
func (h *promptHasher) finish() policy.Prompt {
	left := 0
	for _, s := range h.sections {
		left += s.to - s.from
	}
	listed := h.listed[:0]
	var before, last policy.Prefix // the earlier sections, and the last landmark
	for _, s := range h.sections {
		p := before
		for _, piece := range h.pieces[s.from:s.to] {
			p = policy.Prefix{Hash: chain(before.Hash, piece.Hash), Size: before.Size + piece.Size}
			if p.Landmark = p.Size-last.Size >= max(last.Size/landmarkStep, leastStep); p.Landmark {
				last = p
			}
			if left--; p.Landmark || left < lastPieces {
				listed = append(listed, p)
			}
		}
		before = p
	}
	*h = promptHasher{pieces: h.pieces[:0], listed: listed}
	return append(policy.Prompt(nil), listed...)
}
