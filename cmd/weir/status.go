package main

import (
	"encoding/json"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/ui"
)

func newStatus(g *globals) *cobra.Command {
	var asJSON bool
	var last since
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show every circuit and limit, who is waiting, and advice",
		Long: `Status shows each dependency's circuit, figures and limits, which agents are
waiting, any alarms, and about how many agents each limit sustains. With --since,
it reports on that time alone, with its history and events. A day is kept.

It reads the shared state, so it covers all weir processes and none need be running.`,
		Example: `  weir status
  weir status --since 12h
  weir status --json | jq '.dependencies[] | select(.circuit != "closed")'`,
		Args:              noArguments,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			w, err := g.openToWatch(cmd, false)
			if err != nil {
				return err
			}
			defer w.Close()
			var st weir.Status
			if last.Duration > 0 {
				st = w.StatusSince(time.Duration(last.Duration))
			} else {
				st = w.Status()
			}
			out := cmd.OutOrStdout()
			if asJSON {
				encoder := json.NewEncoder(out)
				encoder.SetIndent("", "  ")
				return encoder.Encode(st)
			}
			_, err = io.WriteString(out, ui.ScreenOf(out).Status(st, st.Time))
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON, with every field")
	last.addTo(cmd, "report on the last `duration` alone, like 12h")
	return cmd
}
