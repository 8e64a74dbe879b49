package main

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/ui"
)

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
