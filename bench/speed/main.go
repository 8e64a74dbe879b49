// Command speed measures what a healthy call costs at each of weir's doors, beside
// what it costs without weir and through its peers. It exits with status 1 if weir
// misses a target. It needs Linux.
//
// Run it from the folder above:
//
//	go run ./speed [-peer=false] [-rounds N] [do] [gateway] [streams] [trickle] [start] [mcp] [doors]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"
	"text/tabwriter"

	"github.com/weir/weir/bench/internal/peer"
	"github.com/weir/weir/bench/internal/scope"
)

// bench is one run's settings, and the targets that it has missed. The first error
// ends the run, through the scope.
type bench struct {
	*scope.Scope
	ctx    context.Context
	weir   string // the binary
	peers  bool
	rounds int
	source string // what prompts are cut from
	table  *tabwriter.Writer
	missed error
}

type part struct {
	name    string
	measure func(*bench)
}

var parts = []part{
	{"do", (*bench).do}, {"gateway", (*bench).gateway}, {"streams", (*bench).streams}, {"trickle", (*bench).trickle},
	{"start", (*bench).start}, {"mcp", (*bench).mcp}, {"doors", (*bench).doors},
}

func main() {
	log.SetFlags(0)
	log.SetPrefix("speed: ")
	if serve, ok := roles[os.Getenv(roleVariable)]; ok {
		if err := serve(os.Args[1:]); err != nil {
			log.Fatal(err)
		}
		return
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	b := bench{ctx: ctx, table: tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)}
	flag.BoolVar(&b.peers, "peer", true, "measure nginx and Portkey too, which needs nginx, npm and network namespaces")
	flag.IntVar(&b.rounds, "rounds", 41, "how many turns each contender has")
	flag.Parse()
	err := scope.Run(b.run)
	if stop(); err != nil {
		if _, said := err.(*exec.ExitError); !said { //nolint:errorlint // only the isolated copy's is returned bare
			log.Print(err)
		}
		os.Exit(1)
	}
}

func (b *bench) run(s *scope.Scope) (err error) {
	for _, name := range flag.Args() {
		if !slices.ContainsFunc(parts, func(p part) bool { return p.name == name }) {
			return errors.New("the parts are do, gateway, streams, trickle, start, mcp and doors")
		}
	}
	if b.rounds < 1 {
		return errors.New("-rounds must be at least 1")
	}
	b.weir, err = peer.Enter()
	if s.Check(err); b.weir == "" {
		b.weir, err = peer.BuildWeir(b.ctx, s.TempDir())
		if s.Check(err); b.peers {
			return peer.Isolate(b.ctx, b.weir)
		}
	}
	b.source, err = readSource()
	s.Check(err)
	for _, p := range parts {
		if flag.NArg() == 0 || slices.Contains(flag.Args(), p.name) {
			fmt.Printf("\n== %s\n", p.name)
			s.Check(errors.Join(b.within(func() { p.measure(b) }), b.table.Flush()))
		}
	}
	return b.missed
}

// within runs f in a scope of its own, so that what it starts does not disturb
// what is measured next.
func (b *bench) within(f func()) error {
	defer func(outer *scope.Scope) { b.Scope = outer }(b.Scope)
	return scope.Run(func(s *scope.Scope) error {
		b.Scope = s
		f()
		return nil
	})
}

func (b *bench) row(format string, args ...any) { fmt.Fprintf(b.table, format+"\n", args...) }

// judge notes a miss if got is over most, and returns the verdict for the table.
func (b *bench) judge(what string, got, most float64, unit string) string {
	if got <= most {
		return fmt.Sprintf("at most %g%s: met", most, unit)
	}
	b.missed = errors.Join(b.missed, fmt.Errorf("%s is %.2f%s, and the target is %g%[3]s", what, got, unit, most))
	return fmt.Sprintf("at most %g%s: MISSED", most, unit)
}
