package fallback

import (
	"errors"
	"strings"
)

// The first path segments that the gateway serves itself.
const (
	HealthPath  = "healthz"
	MetricsPath = "metrics"
)

const nameCharacters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-"

// IsReserved reports whether no upstream may be called name. An upstream's name
// is the first segment of its paths on the gateway, and the first part of a tier
// in a chain, so it cannot be one that already means something in either place.
func IsReserved(name string) bool { return isGatewayPath(name) || Tier{Upstream: name}.IsStored() }

func isGatewayPath(name string) bool { return name == HealthPath || name == MetricsPath }

// CheckUpstreamName returns an error that says why no upstream can be called
// name, or nil if one can.
func CheckUpstreamName(name string) error {
	switch {
	case isGatewayPath(name):
		return errors.New("the gateway keeps this name for itself; choose another")
	case IsReserved(name):
		return errors.New("this is the name of a tier; choose another")
	case name == "" || strings.Trim(name, nameCharacters) != "" || name[0] == '.':
		return errors.New("an upstream's name is letters, digits, dots, dashes and underscores, like my-api")
	}
	return nil
}
