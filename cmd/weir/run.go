package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/dialect/catalog"
	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/gateway"
	"github.com/weir/weir/internal/launch"
	"github.com/weir/weir/internal/launch/child"
	"github.com/weir/weir/internal/launch/console"
	"github.com/weir/weir/internal/launch/proxy"
	"github.com/weir/weir/internal/ui"
	"github.com/weir/weir/weirhttp"
)

// runFlags holds the flags of weir run.
type runFlags struct {
	*globals
	flags *pflag.FlagSet

	setup   runSetup
	wait    config.Duration
	protect []string
}

func newRun(g *globals) *cobra.Command {
	r := &runFlags{globals: g}
	cmd := &cobra.Command{
		Use:   "run [flags] [--] COMMAND [ARG...]",
		Short: "Run an agent with its model calls passing through weir",
		Long: `Run starts a command with its model calls passing through weir, where they are
paced and retried together with those of every other agent on this machine.

weir becomes the command's HTTPS proxy. It reads the calls to providers' hosts,
with a certificate that only this command trusts, and tunnels all others unread.
Your keys, logins, settings, base URLs and proxy stay in force, and the terminal,
signals and exit status are the command's.`,
		Example: `  weir run -- claude
  weir run --wait 6h -- codex exec "fix the tests"
  weir run --fallback openai/gpt-5,ollama/qwen3 -- claude
  weir run --budget 5usd -- claude -p "tidy the docs"
  weir run --name nightly --priority low -- python agent.py
  weir run --protect llm.example.com -- node agent.js`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 || args[0] == "" {
				return errors.New("run needs a command, as in: weir run -- claude")
			}
			return nil
		},
		RunE: func(_ *cobra.Command, args []string) error {
			defer holdBallast()()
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
	r.flags.StringVar(&r.setup.Agent, "name", "", "the agent's `name` in weir status (default: command, folder and pid)")
	r.flags.StringVar(&r.setup.Priority, "priority", "normal", "its `place` in queues: high, normal or low")
	r.flags.Var(&r.wait, "wait", "how long one call may wait (default: max_wait, else 30m for a coding agent and 4m for others)")
	hideDefaults(r.flags, "wait")
	r.flags.Var(&r.setup.Budgets, "budget", "the most that this run may use, like 5usd or 2Mtokens; repeat it to cap both")
	r.flags.StringVar(&r.setup.Stream, "stream", "", "`when` answers are passed on: live, or whole so that a cut one is retried unseen")
	r.flags.StringArrayVar(&r.setup.Fallback, "fallback", nil, "the `tiers` behind every model that the agent calls, like ollama/qwen3,cache")
	addNoFallback(r.flags, &r.setup.NoFallback)
	r.flags.StringArrayVar(&r.protect, "protect", nil, "one more `host` whose calls are paced and retried; repeat it for others")
	for flag, values := range map[string][]string{"name": nil, "budget": nil, "protect": nil, "fallback": nil, "wait": nil, "priority": {"high", "normal", "low"}, "stream": {"live", "whole"}} {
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
	plan, err := r.plan(cfg, args, dir)
	if err != nil {
		return child.Exit{}, err
	}
	handedOver := false
	defer func() {
		if !handedOver {
			os.RemoveAll(plan.Folder)
		}
	}()

	stderr := openLog(os.Stderr, ui.Logger)
	defer stderr.close()
	out := console.New(stderr, func() bool { return mayPrint(plan) })
	log := ui.QuietLogger(out)
	var degraded console.DegradedCounts
	servers, err := r.setup.start(r.globals, cfg, runHooks{
		log: log, listen: listenOnLoopback,
		degraded: func() func(weirhttp.Degradation) { return degradedNotifier(plan, &degraded, log) },
	})
	if err != nil {
		return child.Exit{}, err
	}
	defer servers.close()

	r.passOn(plan, dir, servers.weir)
	args, env, err := plan.Apply(servers.addresses())
	if err != nil {
		return child.Exit{}, err
	}
	r.warnOfUnrouted(plan, log)
	if len(r.setup.Budgets) > 0 {
		if err := plan.CheckCappable(); err != nil {
			return child.Exit{}, fmt.Errorf("--budget: %w", err)
		}
	}
	if outer := plan.Outer(); outer != "" {
		gateway.IsRunning(context.Background(), outer) // so that it does not warn of never being called
	}

	e, family := engine.Of(servers.weir), child.NewFamily()
	out.AgentStarted(e.Waits, e.Ticks())
	exit, err := family.Run(args, env)
	out.AgentEnded()
	if err != nil {
		return exit, err
	}
	handedOver = family.IsAlive() && servers.handOver(r.globals, family, plan.Folder, log)

	if summary := console.Summary(e.Activity()); summary != "" {
		log.Info(summary)
	}
	for _, line := range degraded.Summary() {
		log.Info(line)
	}
	reportBypasses(plan, servers, handedOver, log)
	return exit, nil
}

// plan works out how to route the command, and completes r.setup.
func (r *runFlags) plan(cfg *config.Config, args []string, dir string) (*launch.Plan, error) {
	command := launch.Command{Args: args, Env: os.Environ(), Dir: dir, Protects: cfg.Protects}
	for _, text := range r.protect {
		host, err := launch.ParseHost(text)
		if err != nil {
			return nil, fmt.Errorf("--protect: %w", err)
		}
		command.Protect = append(command.Protect, host)
	}
	if len(r.setup.Fallback) == 0 {
		if err := inheritNoFallback(r.flags); err != nil {
			return nil, err
		}
	}
	authority, err := proxy.NewAuthority()
	if err != nil {
		return nil, err
	}

	plan := launch.NewPlan(command, cfg.AllUpstreams())
	s := &r.setup
	s.Needs, s.Authority, s.Password, s.Token = plan.Needs, authority, rand.Text(), userToken()
	s.Agent = cmp.Or(s.Agent, fmt.Sprintf("%s@%s:%d", plan.Name, filepath.Base(dir), os.Getpid()))
	s.SetsPriority = r.flags.Changed("priority")
	if s.SetsStream = r.flags.Changed("stream"); r.flags.Changed("wait") {
		s.Wait = new(time.Duration(r.wait))
	}
	return plan, nil
}

// reportBypasses tells the user, once the command has ended, of calls that weir
// may have missed.
func reportBypasses(plan *launch.Plan, servers *runServers, stillRunning bool, log *slog.Logger) {
	report := servers.proxy.Report()
	if summary := console.Tunnelled(report.Bypasses); summary != "" {
		log.Info(summary)
	}
	switch optional := slices.IndexFunc(report.OtherHosts, isProviderHost); {
	case len(report.Bypasses) == 0 && report.Requests+servers.gateway.Calls() == 0 && plan.ExpectsCalls() && !stillRunning:
		log.Warn(plan.Name + " never called weir, so any model calls that it made were not paced or retried; " + plan.Advice(report.OtherHosts))
	// Coding agents call GitHub for their own updates, and run tools that do.
	case optional >= 0 && !plan.Known:
		log.Info(fmt.Sprintf("calls to %[1]s were tunnelled, so not paced or retried; to change that, add --protect %[1]s", report.OtherHosts[optional]))
	}
}

func isProviderHost(host string) bool { return catalog.At(&url.URL{Host: host}) != nil }

// passOn sets variables that give any weir which the agent starts the same
// configuration, state, budgets and --no-fallback, in whichever folder it runs.
func (r *runFlags) passOn(plan *launch.Plan, dir string, w *weir.Weir) {
	for _, entry := range w.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		plan.PassOn(name, value)
	}
	for _, v := range []launch.Variable{{Name: configVariable, Value: r.configFile()}, {Name: stateVariable, Value: r.stateName()}} {
		if v.Value == "" {
			continue
		}
		if !filepath.IsAbs(v.Value) && !isURL(v.Value) {
			v.Value = filepath.Join(dir, v.Value)
		}
		plan.PassOn(v.Name, v.Value)
	}
	if r.setup.NoFallback {
		plan.PassOn(noFallbackVariable, "1")
	}
}

func (r *runFlags) warnOfUnrouted(plan *launch.Plan, log *slog.Logger) {
	for _, note := range plan.Notes {
		log.Warn(note)
	}
	for _, flag := range []string{"wait", "stream", "fallback", noFallbackFlag} {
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
