package main

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/ui"
)

// hideDefaults keeps these flags' default values out of the help, because their own
// text says what happens without them.
func hideDefaults(flags *pflag.FlagSet, names ...string) {
	for _, name := range names {
		flags.Lookup(name).DefValue = "0" // which pflag does not show
	}
}

const noFallbackFlag = "no-fallback"

func addNoFallback(flags *pflag.FlagSet, value *bool) {
	flags.BoolVar(value, noFallbackFlag, false, "use none of the configured fallbacks (default $"+noFallbackVariable+")")
}

// inheritNoFallback takes --no-fallback from its variable, unless it was given.
func inheritNoFallback(flags *pflag.FlagSet) error {
	flag, value := flags.Lookup(noFallbackFlag), os.Getenv(noFallbackVariable)
	if !flag.Changed && value != "" && flag.Value.Set(value) != nil {
		return errors.New(noFallbackVariable + " must be 1 or 0")
	}
	return nil
}

// since is the value of --since.
type since struct{ config.Duration }

func (s *since) Set(text string) error {
	if err := s.Duration.Set(text); err != nil || time.Duration(s.Duration) <= policy.NoWait || time.Duration(s.Duration) >= policy.Forever {
		return errors.New("write how far back to go, like 30m or 12h")
	}
	return nil
}

func (s *since) addTo(cmd *cobra.Command, usage string) {
	cmd.Flags().Var(s, "since", usage)
	hideDefaults(cmd.Flags(), "since")
}

const nameHelp = `NAME is a dependency as weir status shows it, a whole upstream, or the start of
a name followed by *.`

func oneName(cmd *cobra.Command, args []string) error {
	if len(args) != 1 || args[0] == "" {
		return fmt.Errorf("%s takes one name, like openai/gpt-4o, openai or 'openai/gpt-*' (in quotes)", cmd.Name())
	}
	return nil
}

// completeName offers the dependencies in the state, their upstreams, and holds.
func (g *globals) completeName(_ *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	w, err := g.open(slog.New(slog.DiscardHandler))
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	defer w.Close()
	var names []string
	status := w.Status()
	for _, d := range status.Dependencies {
		upstream, _, _ := strings.Cut(d.Name, "/")
		names = append(names, d.Name, upstream)
	}
	for _, h := range status.Holds {
		names = append(names, h.Pattern)
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool {
		// Callers choose models' names, and bash's completion expands what it is offered.
		harmless := ui.Safe(name) == name && !strings.ContainsAny(name, "$`\\\"'<>(){};&|! ")
		return len(args) > 0 || !harmless || !strings.HasPrefix(name, typed)
	}), cobra.ShellCompDirectiveNoFileComp
}
