package main

import (
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/ui"
	"github.com/weir/weir/internal/ui/top"
)

func newTop(g *globals) *cobra.Command {
	return &cobra.Command{
		Use:   "top",
		Short: "Watch circuits, demand, errors and waiting agents, live",
		Long: `Top shows every dependency's circuit, its demand against the limit and its errors
over time, with alarms, advice, events and who is waiting. It covers all weir
processes, and no gateway need be running.

Up and down choose a dependency, left and right the time shown, and q quits.
Into a pipe, it prints the last hour's status once.`,
		Example:           `  weir top`,
		Args:              noArguments,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			out := cmd.OutOrStdout()
			live := ui.ScreenOf(out).Width > 0 && os.Getenv("TERM") != "dumb"
			w, err := g.openToWatch(cmd, live)
			if err != nil {
				return err
			}
			defer w.Close()
			if live {
				return top.Run(cmd.Context(), engine.Of(w), out)
			}
			st := w.StatusSince(time.Hour)
			_, err = io.WriteString(out, ui.ScreenOf(out).Status(st, st.Time))
			return err
		},
	}
}
