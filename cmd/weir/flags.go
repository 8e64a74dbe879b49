package main

import (
	"errors"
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

// since is the value of --since.
type since struct{ config.Duration }

func (s *since) Set(text string) error {
	if err := s.Duration.Set(text); err != nil || time.Duration(s.Duration) <= policy.NoWait {
		return errors.New("write how far back to go, like 30m or 12h")
	}
	return nil
}

func (s *since) addTo(cmd *cobra.Command, usage string) {
	cmd.Flags().Var(s, "since", usage)
	hideDefaults(cmd.Flags(), "since")
}
