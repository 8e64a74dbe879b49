package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/ui"
)

func newTrip(g *globals) *cobra.Command {
	hold := config.Duration(weir.Forever)
	cmd := &cobra.Command{
		Use:   "trip NAME",
		Short: "Hold a circuit open by hand",
		Long: `Trip stops every weir process from calling a dependency, until weir reset or for
a set time. Calls wait or fail meanwhile, as when_open says.

` + nameHelp + ` It also holds dependencies that are first called later.`,
		Example: `  weir trip openai/gpt-4o --for 10m
  weir trip anthropic
  weir trip 'openai/gpt-5*'`,
		Args:              oneName,
		ValidArgsFunction: g.completeName,
		RunE: func(cmd *cobra.Command, args []string) error {
			w, err := g.openShared()
			if err != nil {
				return err
			}
			defer w.Close()
			names, err := w.Trip(args[0], time.Duration(hold))
			if err != nil {
				return err
			}
			end := "weir reset"
			if now := time.Now(); time.Duration(hold) < weir.Forever {
				end = ui.FutureTime(now.Add(time.Duration(hold)), now)
			}
			if len(names) == 0 {
				ui.Logger(cmd.ErrOrStderr()).Warn("nothing by that name has been called yet; weir status lists the names")
				names = args
			}
			for _, name := range names {
				fmt.Fprintln(cmd.OutOrStdout(), ui.Safe(name), "is held open until", end)
			}
			return nil
		},
	}
	cmd.Flags().Var(&hold, "for", "how long to hold it, like 90s or 2h (default: until weir reset)")
	hideDefaults(cmd.Flags(), "for")
	return cmd
}
