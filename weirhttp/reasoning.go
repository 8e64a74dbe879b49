package weirhttp

import (
	"time"

	"github.com/weir/weir/internal/policy"
)

// Many models reason before they answer, and their providers bill for that without showing it.
// If a stream reports no usage, all that can be seen of the reasoning is the time that it took.
// weir never changes a request to ask for usage. So it takes the model to have been writing,
// at the pace of its answer, for all of the wait that reading the prompt does not explain.

const (
	// A model that does not reason begins within startDelay, plus the time to read its prompt.
	startDelay           = 2 * time.Second
	promptBytesPerSecond = 20_000

	// usualBytesPerSecond, about 60 tokens, stands in for the pace of an answer that took less
	// than leastTimed. mostBytesPerSecond bounds that of one which arrived in bursts.
	usualBytesPerSecond = 240
	mostBytesPerSecond  = 1200
	leastTimed          = time.Second

	bytesPerToken = 4
)

// hiddenReasoning estimates how many bytes of text a model wrote unseen, if it was silent for
// wait and then took writing to send so many bytes. For example, 12 seconds of silence before
// 2,000 bytes in 5 seconds stand for (12 - 2) × 400 = 4,000 bytes, or 1,000 tokens.
func hiddenReasoning(request policy.Size, wait, writing time.Duration, written int) int {
	seconds := (wait - startDelay).Seconds() - float64(request.Text)/promptBytesPerSecond
	pace := float64(usualBytesPerSecond)
	if writing >= leastTimed {
		pace = min(float64(written)/writing.Seconds(), mostBytesPerSecond)
	}
	hidden := int(seconds * pace)
	if request.MaxOutput > 0 {
		hidden = min(hidden, request.MaxOutput*bytesPerToken-written)
	}
	return max(hidden, 0)
}
