package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/launch"
	"github.com/weir/weir/internal/ui"
)

func newEnv(g *globals) *cobra.Command {
	var listen string
	shell := ui.UserShell(os.Getenv("SHELL"))
	cmd := &cobra.Command{
		Use:   "env",
		Short: "Print the variables that point a shell at weir serve",
		Long: `Env prints the base URLs that send the official SDKs through a running weir serve,
with its token if it demands one. A base URL that you have pointed somewhere else,
in this shell or in the nearest .env file, is left alone.

These variables override a program's own default URL. If its key is evidently
another provider's, the gateway sends the call there, or refuses it. Some coding
agents ignore the variables. weir run has neither drawback.`,
		Example: `  eval "$(weir env)"                                 # sh, bash, zsh
  weir env --shell fish | source
  weir env --shell powershell | Invoke-Expression`,
		Args:              noArguments,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if _, err := g.redis(); err != nil {
				return err
			}
			log := ui.Logger(cmd.ErrOrStderr())
			address, err := findGateway(cmd.Context(), g, listen, log)
			if err != nil {
				return err
			}
			dir, _ := os.Getwd() // A folder that is gone has no .env file.
			variables, kept := launch.ShellVariables(address.Base(), os.Environ(), dir)
			for _, name := range kept {
				log.Warn(name + " points elsewhere, so it is left alone, and its calls will not pass through weir; " +
					"configure that URL as an upstream and set it to $WEIR_GATEWAY/NAME, or use weir run")
			}
			if address.Token != "" {
				variables = append(variables, launch.Variable{Name: tokenVariable, Value: address.Token})
			}
			for _, v := range variables {
				fmt.Fprintln(cmd.OutOrStdout(), shell.Export(v.Name, v.Value))
			}
			return nil
		},
	}
	cmd.Flags().Var(&shell, "shell", "sh, fish or powershell")
	cmd.Flags().StringVar(&listen, "listen", "", "`address` or URL of the gateway (default: the weir serve that is running)")
	_ = cmd.RegisterFlagCompletionFunc("shell", // fails only for a flag that is not defined
		cobra.FixedCompletions([]string{"sh", "fish", "powershell"}, cobra.ShellCompDirectiveNoFileComp))
	return cmd
}
