package main

import (
	"encoding/json"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/ui"
)

func newStatus(g *globals) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show every circuit and limit, and who is waiting",
		Long: `Status shows each dependency's circuit, figures and limits, and which agents are
waiting, for what and until when.

It reads the shared state, so it covers all weir processes and none need be running.`,
		Example: `  weir status
  weir status --json | jq '.dependencies[] | select(.circuit != "closed")'`,
		Args:              noArguments,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			w, err := g.open(ui.Logger(cmd.ErrOrStderr()))
			if err != nil {
				return err
			}
			defer w.Close()
			out := cmd.OutOrStdout()
			if asJSON {
				encoder := json.NewEncoder(out)
				encoder.SetIndent("", "  ")
				return encoder.Encode(w.Status())
			}
			_, err = io.WriteString(out, ui.ScreenOf(out).Status(w.Status(), time.Now()))
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON, with every field")
	return cmd
}
