package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/drill"
	"github.com/weir/weir/internal/gateway"
	"github.com/weir/weir/internal/ui"
)

// drillFlags holds the flags of weir drill.
type drillFlags struct {
	load      drill.Load
	weirs     int
	json      bool
	dashboard bool

	// state is the scratch state, if it is in Redis or a dashboard shows it.
	state string
}

func newDrill(g *globals) *cobra.Command {
	var f drillFlags
	var scenarios strings.Builder
	var completions []cobra.Completion
	for _, s := range drill.Scenarios() {
		fmt.Fprintf(&scenarios, "\n  %-17s %s", s.Name, s.About)
		completions = append(completions, cobra.CompletionWithDesc(s.Name, s.About))
	}
	cmd := &cobra.Command{
		Use:   "drill [SCENARIO] [-- CMD...]",
		Short: "See a swarm meet a simulated provider, without weir and with it",
		Long: `Runs a swarm of agent processes against a simulated provider, without weir and
with it, and compares the two. With a command, puts that agent through the
scenario under weir instead. It needs no key, and neither reads nor changes
your configuration and state. Given --state redis://..., its weir processes
share that Redis, under keys of their own.

In each scenario (the first is the default), the provider:` + scenarios.String(),
		Example: `  weir drill
  weir drill outage --dashboard
  weir drill silent-rate --processes 32
  weir drill outage -- claude -p "say hi"`,
		Args:      cobra.ArbitraryArgs,
		ValidArgs: completions,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := f.chooseState(g); err != nil {
				return err
			}
			return f.run(cmd, args)
		},
	}
	flags := cmd.Flags()
	flags.IntVar(&f.load.Agents, "agents", 0, "agent processes on each side (default 32; 25 for burst)")
	flags.IntVar(&f.load.Calls, "calls", 0, "calls that each agent makes (default 15; 8 for burst, 50 for fallback)")
	flags.IntVar(&f.weirs, "processes", 4, "weir processes that the agents share, up to one each")
	flags.Uint64Var(&f.load.Seed, "seed", 1, "seed of the latencies and prompts")
	flags.BoolVar(&f.json, "json", false, "print the result as JSON")
	flags.BoolVar(&f.dashboard, "dashboard", false, "show the swarm on a dashboard, which stays up until Ctrl-C")
	cmd.AddCommand(&cobra.Command{
		Use:    drill.AgentCommand,
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return drill.Agent(cmd.Context(), cmd.InOrStdin(), cmd.OutOrStdout())
		},
	})
	return cmd
}

func (f *drillFlags) run(cmd *cobra.Command, args []string) error {
	var command []string
	if dash := cmd.ArgsLenAtDash(); dash >= 0 {
		if args, command = args[:dash], args[dash:]; len(command) == 0 {
			return errors.New("no command follows --")
		}
	}
	scenario, err := chooseScenario(args)
	if err != nil {
		return err
	}
	for name, n := range map[string]int{"agents": f.load.Agents, "calls": f.load.Calls, "processes": f.weirs} {
		const most = 1000
		switch {
		case !cmd.Flags().Changed(name):
		case command != nil:
			return fmt.Errorf("--%s is for the built-in swarm, not for a command of your own", name)
		case n < 1 || n > most:
			return fmt.Errorf("--%s must be from 1 to %d", name, most)
		}
	}
	program, err := os.Executable()
	if err != nil {
		return err
	}
	play := func() error {
		if command != nil {
			return f.solo(cmd, program, scenario, command)
		}
		return f.swarm(cmd, program, scenario)
	}
	if f.dashboard {
		return f.show(cmd, play)
	}
	return play()
}

// chooseState ignores $WEIR_STATE: a drill loads a team's Redis only when told to.
func (f *drillFlags) chooseState(g *globals) (err error) {
	if !isURL(g.state) {
		return nil
	}
	if f.state, err = drill.ScratchRedisURL(g.state); err != nil {
		return err
	}
	// Without Redis the drill would run all the same, and mislead.
	w, err := (&globals{state: f.state}).openShared()
	if err != nil {
		return err
	}
	return w.Close()
}

func chooseScenario(args []string) (drill.Scenario, error) {
	switch len(args) {
	case 0:
		return drill.Scenarios()[0], nil
	case 1:
		return drill.Find(args[0])
	}
	return drill.Scenario{}, errors.New("name one scenario; a command of your own goes after --")
}

func (f *drillFlags) swarm(cmd *cobra.Command, program string, s drill.Scenario) error {
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	load, progress := f.load.Or(s.Load), cmd.ErrOrStderr()
	fmt.Fprintf(progress, "The provider %s.\nOn each side, %d agent processes make %d calls each, with the official SDKs' retries.\n\n",
		s.About, load.Agents, load.Calls)
	results, err := drill.Run(ctx, program, []drill.Trial{
		{Name: "without weir", Scenario: s, Load: load},
		{Name: "with weir", Scenario: s, Load: load, Weirs: f.weirs, State: f.state},
	}, drillProgress(progress))
	switch {
	case ctx.Err() != nil:
		return errors.New("the drill was interrupted")
	case err != nil:
		return err
	case f.json:
		return json.NewEncoder(cmd.OutOrStdout()).Encode(struct {
			Scenario string `json:"scenario"`
			drill.Load
			Without drill.Result `json:"without"`
			With    drill.Result `json:"with"`
		}{s.Name, load, results[0], results[1]})
	}
	fmt.Fprintln(progress)
	return drill.WriteComparison(cmd.OutOrStdout(), results)
}

func drillProgress(w io.Writer) func([]drill.Progress) {
	if ui.ScreenOf(w).Colour {
		return drill.LiveProgress(w)
	}
	return drill.PlainProgress(w)
}

// solo runs the drill with the user's own command. It leaves standard output to that
// command, unless JSON was asked for.
func (f *drillFlags) solo(cmd *cobra.Command, program string, s drill.Scenario, command []string) error {
	fmt.Fprintf(cmd.ErrOrStderr(), "The provider %s.\n\n", s.About)
	result, err := drill.RunSolo(program, s, f.load.Seed, f.state, command)
	if err != nil {
		return err
	}
	if f.json {
		fmt.Fprintln(cmd.OutOrStdout()) // The agent's last line may be unfinished.
		err = json.NewEncoder(cmd.OutOrStdout()).Encode(result)
	} else {
		fmt.Fprintln(cmd.ErrOrStderr())
		err = result.Write(cmd.ErrOrStderr())
	}
	if err == nil && result.Status != 0 {
		return exitStatus(result.Status)
	}
	return err
}

// show runs a drill on a scratch state, and serves a dashboard of that state until
// it is interrupted.
func (f *drillFlags) show(cmd *cobra.Command, play func() error) (err error) {
	if f.state == "" {
		if f.state, err = os.MkdirTemp("", "weir-drill-"); err != nil {
			return err
		}
		defer os.RemoveAll(f.state)
	}
	w, err := (&globals{state: f.state}).open(slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	defer w.Close()
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	gw, err := gateway.Start(ln, w, gateway.Options{ViewOnly: true})
	if err != nil {
		return err
	}
	defer gw.Close()

	fmt.Fprintf(cmd.ErrOrStderr(), "Watch it at %s/\n\n", gw.Address().URL)
	if err := play(); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	fmt.Fprintf(cmd.ErrOrStderr(), "\nThe dashboard stays at %s/ until Ctrl-C.\n", gw.Address().URL)
	<-ctx.Done()
	return nil
}
