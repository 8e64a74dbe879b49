package main

import (
	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/launch"
)

// newNotices is the hook that weir run gives Claude Code.
func newNotices(*globals) *cobra.Command {
	return &cobra.Command{
		Use:    launch.NoticesCommand + " FOLDER",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE:   func(cmd *cobra.Command, args []string) error { return launch.Notices(args[0]).Show(cmd.OutOrStdout()) },
	}
}
