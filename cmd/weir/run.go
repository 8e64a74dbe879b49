package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/gateway"
	"github.com/weir/weir/internal/launch"
	"github.com/weir/weir/internal/launch/child"
	"github.com/weir/weir/internal/launch/console"
	"github.com/weir/weir/internal/ui"
	"github.com/weir/weir/weirhttp"
)

// runFlags holds the flags of weir run.
type runFlags struct {
	*globals
	flags *pflag.FlagSet

	name, priority, stream string
	wait                   config.Duration
	fallback               []string
	noFallback             bool
}

func newRun(g *globals) *cobra.Command {
	r := &runFlags{globals: g}
	cmd := &cobra.Command{
		Use:   "run [flags] [--] COMMAND [ARG...]",
		Short: "Run an agent behind a private gateway",
		Long: `Run starts a command with its model calls passing through weir, where they are
paced and retried together with those of every other agent on this machine.

It knows how to route Claude Code, Codex, Gemini CLI, opencode and aider. Any
other command gets the variables that the official SDKs read. Your keys, logins,
settings and base URLs stay in force, and the terminal, signals and exit status
are the command's.`,
		Example: `  weir run -- claude
  weir run --wait 6h -- codex exec "fix the tests"
  weir run --fallback openai/gpt-5,ollama/qwen3 -- claude
  weir run --name nightly --priority low -- python agent.py`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 || args[0] == "" {
				return errors.New("run needs a command, as in: weir run -- claude")
			}
			return nil
		},
		RunE: func(_ *cobra.Command, args []string) error {
			exit, err := r.run(args)
			if exit.Status == 0 {
				return err
			}
			if err != nil {
				ui.PrintError(os.Stderr, err)
			}
			exit.Reraise()
			return exitStatus(exit.Status)
		},
	}
	r.flags = cmd.Flags()
	r.flags.SetInterspersed(false) // what follows the command is the command's
	r.flags.StringVar(&r.name, "name", "", "the agent's `name` in weir status (default: command, folder and pid)")
	r.flags.StringVar(&r.priority, "priority", "normal", "its `place` in queues: high, normal or low")
	r.flags.Var(&r.wait, "wait", "how long one call may wait (default: max_wait, else 30m for a coding agent and 4m for others)")
	hideDefaults(r.flags, "wait")
	r.flags.StringVar(&r.stream, "stream", "", "`when` answers are passed on: live, or whole so that a cut one is retried unseen")
	r.flags.StringArrayVar(&r.fallback, "fallback", nil, "the `tiers` behind every model that the agent calls, like ollama/qwen3,cache")
	addNoFallback(r.flags, &r.noFallback)
	for flag, values := range map[string][]string{"name": nil, "fallback": nil, "wait": nil, "priority": {"high", "normal", "low"}, "stream": {"live", "whole"}} {
		_ = cmd.RegisterFlagCompletionFunc(flag, // fails only for a flag that is not defined
			cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp))
	}
	return cmd
}

func (r *runFlags) run(args []string) (child.Exit, error) {
	dir, err := os.Getwd()
	if err != nil {
		return child.Exit{}, err
	}
	cfg, err := r.loadConfig()
	if err != nil {
		return child.Exit{}, err
	}
	piped := !term.IsTerminal(int(os.Stdin.Fd()))
	plan := launch.NewPlan(launch.Command{Args: args, Env: os.Environ(), Dir: dir, Piped: piped}, cfg.AllUpstreams())
	defer plan.Close()
	options, err := r.gatewayOptions(cfg, plan, dir)
	if err != nil {
		return child.Exit{}, err
	}

	out := console.New(os.Stderr, func() bool { return mayPrint(plan) })
	log := ui.QuietLogger(out)
	w, err := r.open(log)
	if err != nil {
		return child.Exit{}, err
	}
	defer w.Close()
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return child.Exit{}, err
	}
	options.Logger = log
	var degraded console.DegradedCounts
	if len(options.Fallbacks) > 0 {
		options.OnDegraded = degradedNotifier(plan, &degraded, log)
	}
	gw, err := gateway.Start(ln, w, options)
	if err != nil {
		return child.Exit{}, err
	}
	defer gw.Close()

	r.passOn(plan, dir)
	args, env, err := plan.Apply(gw.Address())
	if err != nil {
		return child.Exit{}, err
	}
	r.warnOfUnrouted(plan, log)
	if outer := plan.Outer(); outer != "" {
		gateway.IsRunning(context.Background(), outer) // so that it does not warn of never being called
	}

	e := engine.Of(w)
	out.AgentStarted(e.Waits)
	exit, err := child.Run(args, env)
	out.AgentEnded()

	if summary := console.Summary(e.Activity()); summary != "" {
		log.Info(summary)
	}
	for _, line := range degraded.Summary() {
		log.Info(line)
	}
	if err == nil && gw.Calls() == 0 && plan.ExpectsCalls() {
		log.Warn(plan.Name + " never called weir, so any model calls that it made were not paced or retried")
	}
	return exit, err
}

// gatewayOptions returns cfg's settings, overridden by the agent's base URLs and
// then by the flags.
func (r *runFlags) gatewayOptions(cfg *config.Config, plan *launch.Plan, dir string) (o gateway.Options, err error) {
	for _, u := range plan.Upstreams {
		if u.URL == "" {
			continue
		}
		if err := cfg.SetURL(u.Name, u.URL); err != nil {
			return o, fmt.Errorf("your base URL for %s: %w", u.Name, err)
		}
		cfg.SetAPI(u.Name, u.API)
	}
	if r.flags.Changed("wait") {
		cfg.SetMaxWait(time.Duration(r.wait))
	} else if plan.Known {
		cfg.SetDefaultMaxWait(launch.AgentWait)
	}
	if r.flags.Changed("stream") {
		if err := cfg.SetStream(r.stream); err != nil {
			return o, fmt.Errorf("--stream: %w", err)
		}
	}
	fallbacks, err := r.fallbacks(cfg, plan)
	if err != nil {
		return o, err
	}
	o = gateway.Options{Upstreams: cfg.Upstreams(), Fallbacks: fallbacks, ClientTimeout: plan.ClientTimeout, Reroute: plan.Reroute, Token: userToken()}
	o.Caller.Agent = cmp.Or(r.name, fmt.Sprintf("%s@%s:%d", plan.Name, filepath.Base(dir), os.Getpid()))
	if err := o.Caller.Priority.UnmarshalText([]byte(r.priority)); err != nil {
		return o, fmt.Errorf("--priority: %w", err)
	}
	return o, nil
}

// passOn sets variables that give any weir which the agent starts the same
// configuration, state and --no-fallback, in whichever folder it runs.
func (r *runFlags) passOn(plan *launch.Plan, dir string) {
	for _, v := range []launch.Variable{{Name: configVariable, Value: r.configFile()}, {Name: stateVariable, Value: r.stateName()}} {
		if v.Value == "" {
			continue
		}
		if !filepath.IsAbs(v.Value) && !isURL(v.Value) {
			v.Value = filepath.Join(dir, v.Value)
		}
		plan.PassOn(v.Name, v.Value)
	}
	if r.noFallback {
		plan.PassOn(noFallbackVariable, "1")
	}
}

func (r *runFlags) warnOfUnrouted(plan *launch.Plan, log *slog.Logger) {
	for _, note := range plan.Notes {
		log.Warn(note)
	}
	for _, flag := range []string{"name", "priority", "wait", "stream", "fallback", noFallbackFlag} {
		if plan.Shared && r.flags.Changed(flag) {
			log.Warn("--" + flag + " does not apply to calls that this shell already sends to another weir gateway")
		}
	}
}

// mayPrint reports whether weir may write a line on standard error now. It may not
// while the agent is drawing a full-screen interface there.
func mayPrint(plan *launch.Plan) bool {
	if plan.Headless || !term.IsTerminal(int(os.Stderr.Fd())) {
		return true
	}
	return !plan.Known && child.LineMode(os.Stderr)
}

// fallbacks returns cfg's chains as the flags change them, with each tier's key.
func (r *runFlags) fallbacks(cfg *config.Config, plan *launch.Plan) (weirhttp.Fallbacks, error) {
	base := launch.BaseURLs(os.Environ())
	cfg.FollowBaseURLs(base)
	if len(r.fallback) == 0 {
		if err := inheritNoFallback(r.flags); err != nil {
			return nil, err
		}
	}
	switch {
	case r.noFallback && len(r.fallback) > 0:
		return nil, errors.New("--fallback and --no-fallback contradict each other; give one")
	case r.noFallback:
		cfg.ClearFallbacks()
	case len(r.fallback) > 0:
		var used []string
		for _, u := range plan.Upstreams {
			used = append(used, u.Name)
		}
		if err := cfg.SetFallbacks(used, strings.Join(r.fallback, ","), base); err != nil {
			return nil, fmt.Errorf("--fallback: %w", err)
		}
	}
	return cfg.Fallbacks(base)
}

// degradedNotifier returns a function that tells the user of each degraded answer:
// in the agent's own interface if it can show notices, and on standard error if weir
// may print there. It also adds each to counts, for the summary at the end.
func degradedNotifier(plan *launch.Plan, counts *console.DegradedCounts, log *slog.Logger) func(weirhttp.Degradation) {
	notices, err := plan.ShowNotices()
	if err != nil {
		log.Warn("answers from a fallback will be listed only when the agent ends: " + err.Error())
	}
	return func(d weirhttp.Degradation) {
		if notice := counts.Add(d); notice != "" && mayPrint(plan) {
			log.Info(notice)
		}
		if notices != "" {
			_ = notices.Post(console.Subject(d), d.Notice()) // the summary will still say so
		}
	}
}

// newNotices is the hook that weir run gives Claude Code.
func newNotices(*globals) *cobra.Command {
	return &cobra.Command{
		Use:    launch.NoticesCommand + " FOLDER",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE:   func(cmd *cobra.Command, args []string) error { return launch.Notices(args[0]).Show(cmd.OutOrStdout()) },
	}
}
