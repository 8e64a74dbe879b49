package swarm

import (
	"bytes"
	"hash/crc32"
	"slices"
	"time"
)

// A prompt is what the provider reads from a request.
type prompt struct {
	model string
	// prefixes has an entry for the end of each text, in the order in which the
	// model reads them. The last is the whole prompt.
	prefixes []prefix
}

// A prefix is the start of a prompt.
type prefix struct {
	id     prefixID
	marked bool // to be cached
}

// A prefixID identifies a prefix by its model and its text.
type prefixID struct {
	checksum uint32
	tokens   int
}

func (p prompt) id() prefixID { return p.prefixes[len(p.prefixes)-1].id }

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// parsePrompt reads a request that a conversation wrote. Those hold no escaped
// quotes, so it can jump from one quote to the next, which is many times faster
// than decoding the JSON.
func parsePrompt(body []byte, provider Provider) prompt {
	type text struct {
		bytes  []byte
		marked bool
	}
	var (
		p                prompt
		system, messages []text
		section          = &messages
		key              []byte // the last string before this one
	)
	quote := []byte{'"'}
	for {
		between, rest, found := bytes.Cut(body, quote)
		if !found {
			break
		}
		var s []byte
		s, body, _ = bytes.Cut(rest, quote)
		switch isValue := string(between) == ":"; {
		case isValue && string(key) == "model":
			p.model = string(s)
		case isValue && (string(key) == "text" || string(key) == "content"):
			*section = append(*section, text{bytes: s})
		case isValue:
		case string(s) == "system":
			section = &system
		case string(s) == "messages":
			section = &messages
		case string(s) == "cache_control":
			(*section)[len(*section)-1].marked = true
		}
		key = s
	}

	id := prefixID{checksum: crc32.Checksum([]byte(p.model), castagnoli)}
	p.prefixes = make([]prefix, 0, len(system)+len(messages))
	for _, t := range append(system, messages...) {
		id = prefixID{crc32.Update(id.checksum, castagnoli, t.bytes), id.tokens + len(t.bytes)/provider.bytesPerToken()}
		p.prefixes = append(p.prefixes, prefix{id, t.marked})
	}
	if provider.API == Chat { // It caches unasked. Only these two prefixes can come again.
		p.prefixes[0].marked, p.prefixes[len(p.prefixes)-1].marked = true, true
	}
	return p
}

// usage divides a call's tokens by their price.
type usage struct {
	read, written, plain int // input: from the cache, into it, and neither
	output               int
}

func (u usage) uncached() int { return u.written + u.plain }

// cost is the price of the call, in plain input tokens.
func (u usage) cost() float64 {
	return 0.1*float64(u.read) + 1.25*float64(u.written) + float64(u.plain) + 5*float64(u.output)
}

// A promptCache holds the prefixes that a provider has read lately.
type promptCache struct {
	Cache
	entries map[prefixID]cacheEntry
}

type cacheEntry struct{ readable, expires time.Duration }

func (c *promptCache) keeps(p prefix) bool {
	return c.Life > 0 && p.marked && p.id.tokens >= c.MinTokens
}

// lookUp returns the input that p would use at now. It changes nothing, as the
// call may yet be refused.
func (c *promptCache) lookUp(p prompt, now time.Duration) (u usage) {
	kept := 0
	for _, prefix := range slices.Backward(p.prefixes) {
		if c.keeps(prefix) {
			kept = max(kept, prefix.id.tokens)
		}
		if e, ok := c.entries[prefix.id]; ok && e.readable <= now && now < e.expires {
			u.read = prefix.id.tokens
			break
		}
	}
	u.written = max(kept-u.read, 0)
	u.plain = p.id().tokens - u.read - u.written
	return u
}

// store renews what a call that began at now has read, and adds what it writes,
// which others can read once its answer has begun.
func (c *promptCache) store(p prompt, u usage, now, firstToken time.Duration) {
	for _, prefix := range p.prefixes {
		if !c.keeps(prefix) && prefix.id.tokens != u.read {
			continue
		}
		readable := firstToken
		if old := c.entries[prefix.id]; now < old.expires {
			readable = min(readable, old.readable)
		}
		c.entries[prefix.id] = cacheEntry{readable, now + c.Life}
	}
}
