package main

import (
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/policy"
)

// hideDefaults keeps these flags' first values out of the help, where their own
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
