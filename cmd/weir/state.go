package main

import (
	"cmp"
	"errors"
	"os"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9/logging"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/weirredis"
)

// stateName returns the folder or URL of the state. Empty means the default
// folder. It may hold a password, so it belongs in no message.
func (g *globals) stateName() string {
	return state.ExpandHome(cmp.Or(g.state, os.Getenv(stateVariable)))
}

// isURL also catches a mistyped URL and a bare host:port. Either would otherwise
// become the name of a folder, password and all.
func isURL(state string) bool {
	scheme, _, found := strings.Cut(state, ":")
	port, _, _ := strings.Cut(state[strings.LastIndexByte(state, ':')+1:], "/")
	_, notPort := strconv.ParseUint(port, 10, 16)
	return strings.Contains(state, "://") || found && (strings.HasPrefix(scheme, "redis") || notPort == nil && !strings.ContainsAny(scheme, `/\`))
}

// redis returns the Redis that holds the state, or nil if a folder does.
func (g *globals) redis() (weir.Store, error) {
	if !isURL(g.stateName()) {
		return nil, nil
	}
	if !strings.Contains(g.stateName(), "://") {
		return nil, errors.New("the state is neither a folder nor a Redis URL; write it like redis://localhost:6379, or start a folder's path with ./")
	}
	store, err := weirredis.Open(g.stateName())
	if err != nil {
		return nil, err
	}
	logging.Disable() // go-redis would write on the agent's screen what the store says once
	return store, nil
}
