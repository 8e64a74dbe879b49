package launch

import (
	"cmp"
	"encoding/json"
	"maps"
	"os"
	"os/user"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/weir/weir/internal/gateway"
)

const (
	// gatewayVariable holds the address of a gateway: that of the weir run around a
	// process, or the one that weir env has pointed a shell at.
	gatewayVariable = "WEIR_GATEWAY"
	// runVariable holds a runRecord.
	runVariable = "WEIR_RUN"
)

// runRecord tells a nested weir run which variables the outer one changed. The
// inner run undoes those changes and calls the provider directly, so each call
// is paced only once, under the flags of the innermost run.
type runRecord struct {
	Gateways []string          `json:"gateways"` // innermost first
	Changes  map[string]change `json:"changes"`
}

type change struct {
	Was string `json:"was,omitempty"`
	Now string `json:"now"`
}

// environment is a program's variables and weir's changes to them. An empty
// variable counts as unset, as it does for the clients.
type environment struct {
	vars map[string]string
	// overlay holds what the client will load over vars from its own settings.
	overlay map[string]string
	changes map[string]change
	// outer lists the gateways of the weir runs around this one.
	outer []string
}

func newEnvironment(list []string) *environment {
	e := &environment{vars: make(map[string]string, len(list)), changes: map[string]change{}}
	for _, entry := range list {
		// On Windows a name may begin with "=".
		if i := strings.IndexByte(entry[min(1, len(entry)):], '=') + 1; i > 0 {
			e.vars[canonical(entry[:i])] = entry[i+1:]
		}
	}
	var record runRecord
	if json.Unmarshal([]byte(e.vars[runVariable]), &record) != nil {
		return e
	}
	e.outer = record.Gateways
	for name, c := range record.Changes {
		switch {
		case e.vars[name] != c.Now: // someone has chosen another value since
		case c.Was == "":
			delete(e.vars, name)
		default:
			e.vars[name] = c.Was
		}
	}
	return e
}

func canonical(name string) string {
	if runtime.GOOS == "windows" {
		return strings.ToUpper(name)
	}
	return name
}

// get returns the value that the client would see without weir.
func (e *environment) get(name string) string {
	name = canonical(name)
	if value, ok := e.overlay[name]; ok {
		return value
	}
	return e.vars[name]
}

// own returns a variable's value without weir, and before the client has loaded
// its settings.
func (e *environment) own(name string) string { return e.vars[canonical(name)] }

func (e *environment) set(name, value string) {
	e.changes[canonical(name)] = change{Was: e.own(name), Now: value}
}

// export returns the changed environment, in the form of os.Environ.
func (e *environment) export(g gateway.Address) []string {
	vars := maps.Clone(e.vars)
	for name, c := range e.changes {
		vars[name] = c.Now
	}
	record, _ := json.Marshal(runRecord{append([]string{g.URL}, e.outer...), e.changes}) // strings always encode
	vars[runVariable] = string(record)
	return asList(vars)
}

// Original returns env as it was before any weir run around this process changed
// it. Both are in the form of os.Environ.
func Original(env []string) []string { return asList(newEnvironment(env).vars) }

func asList(vars map[string]string) []string {
	list := make([]string, 0, len(vars))
	for _, name := range slices.Sorted(maps.Keys(vars)) {
		list = append(list, name+"="+vars[name])
	}
	return list
}

// isGateway reports whether url leads to a weir gateway that is already there.
func (e *environment) isGateway(url string) bool {
	return slices.ContainsFunc(append([]string{e.vars[gatewayVariable]}, e.outer...), func(base string) bool {
		return base != "" && strings.HasPrefix(url, base+"/")
	})
}

// folder returns the folder that a variable names, or else one under the
// user's home.
func (e *environment) folder(variable string, underHome ...string) string {
	return cmp.Or(e.get(variable), filepath.Join(e.home(), filepath.Join(underHome...)))
}

// home returns the user's home folder. It never returns "", because paths under
// it would then be relative, and a project's files would be read as the user's
// own.
func (e *environment) home() string {
	home := e.vars["HOME"]
	if runtime.GOOS == "windows" {
		home = e.vars["USERPROFILE"]
	}
	if home != "" {
		return home
	}
	if account, err := user.Current(); err == nil {
		home = account.HomeDir
	}
	return cmp.Or(home, os.DevNull)
}
