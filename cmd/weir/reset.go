package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/ui"
)

func newReset(g *globals) *cobra.Command {
	return &cobra.Command{
		Use:   "reset NAME",
		Short: "Close a circuit by hand",
		Long: `Reset closes a circuit for every weir process, ends a hold by weir trip, and
forgets the waits and limits learned. Use it when you know that a dependency is
back: after adding credit, say.

` + nameHelp,
		Example: `  weir reset openai/gpt-4o
  weir reset anthropic
  weir reset '*'`,
		Args:              oneName,
		ValidArgsFunction: g.completeName,
		RunE: func(cmd *cobra.Command, args []string) error {
			w, err := g.openShared()
			if err != nil {
				return err
			}
			defer w.Close()
			names := w.Reset(args[0])
			if len(names) == 0 && args[0] != "*" {
				return fmt.Errorf("no dependency or hold matches %q; weir status lists the names", args[0])
			}
			for _, name := range names {
				fmt.Fprintln(cmd.OutOrStdout(), ui.Safe(name), "is reset")
			}
			return nil
		},
	}
}
