package swarm

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
)

// corpus is the text that prompts are cut from. JSON needs no escapes for it.
var corpus = sync.OnceValue(func() []byte {
	words := strings.Fields(`the a of to and in is that for it with as on file test error value return
		function call request change line code should when not this from read write package type name`)
	random := rand.New(rand.NewPCG(1, 1))
	var text []byte
	for len(text) < 1<<20 {
		text = append(append(text, words[random.IntN(len(words))]...), ' ')
	}
	return text
})

// cacheMarker ends a prefix that the Messages API should cache.
const cacheMarker = `,"cache_control":{"type":"ephemeral"}`

// A conversation writes the body of each of an agent's requests. A body is the
// one before it with a new ending, so it is built in place.
type conversation struct {
	workload      Workload
	api           API
	bytesPerToken int
	marker        string // cacheMarker, if the provider has a cache
	system        []byte // the system prompt's text
	random        *rand.Rand

	body      []byte
	preamble  int // the length of body before the agent's first message
	endOfText int // the length of body up to the end of its last message's text
}

func newConversation(s Scenario, model string, random *rand.Rand) *conversation {
	c := &conversation{workload: s.Workload, api: s.Provider.API, bytesPerToken: s.Provider.bytesPerToken(), random: random}
	if s.Provider.Cache.Life > 0 {
		c.marker = cacheMarker
	}
	c.system = c.appendText(nil, rand.New(rand.NewPCG(s.Seed, 0)), s.Workload.SystemPrompt)

	c.body = fmt.Appendf(nil, `{"model":%q,"max_tokens":%d,"stream":true,`, model, 4*s.Provider.Output)
	if c.api == Chat {
		c.body = fmt.Appendf(c.body, `"stream_options":{"include_usage":true},"messages":[{"role":"system","content":"%s"},`, c.system)
	} else {
		if !c.workload.SystemLast {
			c.writeSystem()
			c.write(",")
		}
		c.write(`"messages":[`)
	}
	c.preamble = len(c.body)
	return c
}

func (p Provider) bytesPerToken() int { return cmp.Or(p.BytesPerToken, 4) }

// next returns the next request's body, which is valid until it is called again.
func (c *conversation) next() []byte {
	w := c.workload
	if c.endOfText == 0 || w.Growth == 0 {
		c.body = c.body[:c.preamble]
		c.openMessage("user", w.MinPrompt+c.random.IntN(w.MaxPrompt-w.MinPrompt+1))
	} else {
		growth := w.Growth/2 + c.random.IntN(w.Growth+1)
		c.body = c.body[:c.endOfText] // The marker moves from the old last message to the new one.
		c.closeMessage("")
		c.write(",")
		c.openMessage("assistant", growth/4)
		c.closeMessage("")
		c.write(",")
		c.openMessage("user", growth-growth/4)
	}
	c.endOfText = len(c.body)
	if w.Growth > 0 {
		c.closeMessage(c.marker)
	} else {
		c.closeMessage("")
	}
	c.write("]")
	if c.api == Messages && w.SystemLast {
		c.write(",")
		c.writeSystem()
	}
	c.write("}")
	return c.body
}

func (c *conversation) write(s string) { c.body = append(c.body, s...) }

func (c *conversation) writeSystem() {
	c.write(`"system":[{"type":"text","text":"`)
	c.body = append(c.body, c.system...)
	c.write(`"` + c.marker + `}]`)
}

func (c *conversation) openMessage(role string, tokens int) {
	c.write(`{"role":"` + role + `","content":`)
	if c.api == Messages {
		c.write(`[{"type":"text","text":`)
	}
	c.write(`"`)
	c.body = c.appendText(c.body, c.random, tokens)
	c.write(`"`)
}

func (c *conversation) closeMessage(marker string) {
	if c.api == Messages {
		c.write(marker + "}]")
	}
	c.write("}")
}

// appendText appends a text of the given size, or of a few tokens if that is more.
// It begins with a random number, so that it is like no other.
func (c *conversation) appendText(to []byte, random *rand.Rand, tokens int) []byte {
	end := len(to) + tokens*c.bytesPerToken
	to = fmt.Appendf(to, "%015x ", random.Uint64()>>4)
	for len(to) < end {
		text := corpus()[random.IntN(len(corpus())):]
		to = append(to, text[:min(len(text), end-len(to))]...)
	}
	return to
}
