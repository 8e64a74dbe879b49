// Package reserved says which names an upstream may have. A name is the first
// part of a path on the gateway, and of a tier in a chain, so it cannot be one
// that already means something in either place.
package reserved

import (
	"errors"
	"strings"

	"github.com/weir/weir/internal/fallback"
)

// The gateway's own paths.
const (
	Health  = "healthz"
	Metrics = "metrics"
)

const nameCharacters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-"

// Is reports whether name already means something.
func Is(name string) bool { return isPath(name) || fallback.Tier{Upstream: name}.IsStored() }

func isPath(name string) bool { return name == Health || name == Metrics }

// Check reports why no upstream can have that name.
func Check(name string) error {
	switch {
	case isPath(name):
		return errors.New("the gateway keeps this name for itself; choose another")
	case Is(name):
		return errors.New("this is the name of a tier; choose another")
	case name == "" || strings.Trim(name, nameCharacters) != "" || name[0] == '.':
		return errors.New("an upstream's name is letters, digits, dots, dashes and underscores, like my-api")
	}
	return nil
}
