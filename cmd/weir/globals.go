package main

import (
	"cmp"
	"errors"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/ui"
)

// The variables that stand in for flags.
const (
	configVariable     = "WEIR_CONFIG"
	stateVariable      = "WEIR_STATE"
	tokenVariable      = "WEIR_TOKEN"
	noFallbackVariable = "WEIR_NO_FALLBACK"
)

// globals holds the flags that every command takes.
type globals struct {
	config string
	state  string

	// alarms is from the configuration, once that has been loaded.
	alarms weir.Alarms
}

func (g *globals) configFile() string {
	return state.ExpandHome(cmp.Or(g.config, os.Getenv(configVariable)))
}

func (g *globals) loadConfig() (*config.Config, error) {
	cfg, err := config.Load(g.configFile())
	if err == nil {
		g.alarms = cfg.Alarms
	}
	return cfg, err
}

// open joins the shared state. If that is unusable, log hears of it and the
// process goes on with a state of its own.
func (g *globals) open(log *slog.Logger) (*weir.Weir, error) {
	store, err := g.redis()
	if err != nil {
		return nil, err
	}
	return weir.Open(weir.Options{State: g.state, Store: store, Logger: log, Alarms: g.alarms})
}

// openShared is open for a command whose only purpose is to tell other processes.
func (g *globals) openShared() (*weir.Weir, error) {
	w, err := g.open(slog.New(slog.DiscardHandler))
	if err != nil {
		return nil, err
	}
	if warning := w.Status().Warning; warning != "" {
		return nil, errors.Join(errors.New("nothing was changed: "+warning), w.Close())
	}
	return w, nil
}

// openToWatch is open for a command that makes no calls. One that stays raises and
// delivers alarms like any other process, and shows them itself.
func (g *globals) openToWatch(cmd *cobra.Command, stays bool) (*weir.Weir, error) {
	if !stays {
		return g.open(ui.Logger(cmd.ErrOrStderr()))
	}
	if _, err := g.loadConfig(); err != nil {
		return nil, err
	}
	return g.open(slog.New(slog.DiscardHandler))
}

// userToken returns the token that the user has chosen for gateways, if any.
func userToken() string { return strings.TrimSpace(os.Getenv(tokenVariable)) }
