// Package backend lets a public package hand weir.Open a place to keep state, without
// either of their APIs naming an internal type. weirredis.Store embeds a [Handle], which
// has no exported method, and weir.Open passes it to [Connect].
package backend

import (
	"log/slog"

	"github.com/weir/weir/internal/cache"
	"github.com/weir/weir/internal/state"
)

// Backend is any type that embeds a [Handle].
type Backend interface{ handle() Handle }

// Handle holds the function that connects one process to a place.
type Handle struct {
	connect func(*slog.Logger) (state.Store, cache.Store)
}

// NewHandle returns a Handle on connect.
func NewHandle(connect func(*slog.Logger) (state.Store, cache.Store)) Handle { return Handle{connect} }

func (h Handle) handle() Handle { return h }

// Connect returns one process's shared state and cache in b. Their problems go to log.
func Connect(b Backend, log *slog.Logger) (state.Store, cache.Store) { return b.handle().connect(log) }

// Folder is the Backend for one machine.
type Folder struct {
	Handle
	dir string
}

// NewFolder returns the Backend in dir. Empty means [state.DefaultFolder].
func NewFolder(dir string) Folder {
	return Folder{NewHandle(func(log *slog.Logger) (state.Store, cache.Store) {
		return state.OpenFile(dir, log), cache.OpenFiles(dir)
	}), dir}
}

// String returns the folder as it was given.
func (f Folder) String() string { return f.dir }
