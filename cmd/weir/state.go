package main

import (
	"cmp"
	"os"
	"strings"

	"github.com/redis/go-redis/v9/logging"

	"github.com/weir/weir"
	"github.com/weir/weir/weirredis"
)

// stateName returns the folder or URL of the state. Empty means the default
// folder. It may hold a password, so it belongs in no message.
func (g *globals) stateName() string { return cmp.Or(g.state, os.Getenv(stateVariable)) }

// isURL also catches a mistyped URL, whose password would otherwise become the
// name of a folder.
func isURL(state string) bool {
	scheme, _, found := strings.Cut(state, ":")
	return strings.Contains(state, "://") || found && strings.HasPrefix(scheme, "redis")
}

// redis returns the Redis that holds the state, or nil if a folder does.
func (g *globals) redis() (weir.Store, error) {
	if !isURL(g.stateName()) {
		return nil, nil
	}
	store, err := weirredis.Open(g.stateName())
	if err != nil {
		return nil, err
	}
	logging.Disable() // go-redis would write on the agent's screen what the store says once
	return store, nil
}
