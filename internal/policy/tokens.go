package policy

import (
	"math"
	"time"
)

// reorderWithin is about how close together two attempts must leave for their
// order of arrival to be in doubt.
const reorderWithin = 25 * time.Millisecond

// cost is what an attempt draws, in each unit that a bucket can count.
type cost [usedTokens + 1]float64

func (c cost) times(n float64) cost {
	for i := range c {
		c[i] *= n
	}
	return c
}

// usedTokens indexes, in a cost, the tokens that are really read and written.
// A configured limit counts those, and a provider's may count the output cap.
const usedTokens = OutputTokens + 1

// Until a reply has reported usage, these stand in.
const (
	usualTokensPerByte = 0.25
	usualOutput        = 256
)

// tokens learns what requests cost, from the usage that replies report.
type tokens struct {
	// bytes and input are sums over recent requests, so that large ones, which
	// matter most, weigh most.
	bytes, input float64
	output       float64 // the recent mean
	reports      uint64

	// drawn is the sum of all estimates, which tells how much has been admitted
	// since any attempt left.
	drawn cost
	// near is the same sum, fading within reorderWithin.
	near cost
}

// Estimate returns the tokens that a request of size s is expected to be charged.
func (r *Record) Estimate(s Size) float32 { return float32(r.tokens.estimate(s)[Tokens]) }

func (k *tokens) estimate(s Size) cost {
	if s.Text == 0 && s.Media == 0 {
		return cost{Requests: 1}
	}
	perByte, output := usualTokensPerByte, float64(usualOutput)
	if k.bytes > 0 {
		perByte = k.input / k.bytes
	}
	if k.reports > 0 {
		output = k.output
	}
	if s.MaxOutput > 0 {
		output = min(output, float64(s.MaxOutput))
	}
	return price(s, float64(s.Text)*perByte+float64(s.Media), output)
}

// price is the cost of a request with the given input and output.
func price(s Size, input, output float64) cost {
	c := cost{Requests: 1, Tokens: input + output, InputTokens: input, OutputTokens: output, usedTokens: input + output}
	if reserved := float64(s.MaxOutput); reserved > 0 && s.Reserve == ReserveLarger {
		c[Tokens] = max(input, reserved)
	} else if reserved > 0 && s.Reserve == ReserveSum {
		c[Tokens] = input + reserved
	}
	return c
}

func (k *tokens) learn(s Size, u Usage) {
	const keep = 0.9
	k.reports++
	k.output += (float64(u.Output) - k.output) / float64(min(k.reports, 16))
	// The guess for an image would be mistaken for a property of text.
	if s.Text > 0 && s.Media == 0 && u.Input > 0 {
		k.bytes = keep*k.bytes + float64(s.Text)
		k.input = keep*k.input + float64(max(u.Input-u.Free, 0))
	}
}

// draw counts drawn for t, which leaves gap after the attempt before it.
func (k *tokens) draw(t *Ticket, drawn *cost, gap time.Duration) {
	kept := math.Exp(-float64(gap) / float64(reorderWithin))
	for i, c := range drawn {
		t.near[i] = k.near[i] * kept
		k.near[i] = t.near[i] + c
		k.drawn[i] += c
	}
	t.drawn = k.drawn
}
