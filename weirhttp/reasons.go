package weirhttp

import (
	"errors"
	"strings"

	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/fallback"
	"github.com/weir/weir/internal/policy"
)

// reasons says why each tier that was passed over did not answer, as "name: why".
func (c *call) reasons() (reasons []string) {
	for _, s := range c.setbacks {
		reasons = append(reasons, printable(s.Tier, 2*maxName)+": "+c.target.redact(why(s.Err)))
	}
	return reasons
}

// why words a setback as a clause that does not name its tier.
func why(err error) string {
	r, refused := errors.AsType[*engine.Refusal](err)
	if !refused {
		return err.Error()
	}
	switch isCap := strings.HasSuffix(r.Dependency, fallback.Cap); {
	case isCap && r.Code == engine.TooLarge:
		return "the request is over its fallback_limit"
	case isCap && r.Reason == policy.Turn:
		return "it has reached its fallback_limit"
	case r.Reason == policy.Backoff && r.Message != "":
		return r.Message // that it was not retried further is plain
	}
	return "it " + strings.TrimPrefix(r.Error(), "weir: "+r.Dependency+" ")
}
