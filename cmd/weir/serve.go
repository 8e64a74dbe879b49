package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/gateway"
	"github.com/weir/weir/internal/launch"
	"github.com/weir/weir/internal/launch/console"
	"github.com/weir/weir/internal/ui"
	"github.com/weir/weir/weirhttp"
)

const (
	defaultListen = "127.0.0.1:7433"
	// drainFor is how long calls under way may go on after a signal.
	drainFor = 30 * time.Second
)

func newServe(g *globals) *cobra.Command {
	var listen string
	var hosts []string
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run a long-lived gateway",
		Long: `Serve runs a gateway until it is stopped. A request for /UPSTREAM/rest goes to
that upstream's URL + /rest, paced and retried together with the calls of every
other weir process on the same state.

If it holds keys or listens beyond loopback, callers must give a token:
$WEIR_TOKEN (demanded whenever it is set), or else one that it generates and
weir env prints.`,
		Example: `  weir serve
  eval "$(weir env)"     # in another shell, before starting agents there

  weir serve --listen :7433 --allow-host weir.internal`,
		Args:              noArguments,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return serve(g, hostPort(listen), hosts, ui.Logger(cmd.ErrOrStderr()))
		},
	}
	cmd.Flags().StringVar(&listen, "listen", defaultListen, "`address` to listen on: HOST:PORT, or a port on loopback")
	cmd.Flags().StringSliceVar(&hosts, "allow-host", nil, "host `name` that callers may use, besides localhost and numeric addresses (repeatable)")
	return cmd
}

// hostPort reads a bare port as one on loopback.
func hostPort(listen string) string {
	if _, err := strconv.Atoi(listen); err == nil {
		return "127.0.0.1:" + listen
	}
	return listen
}

func serve(g *globals, listen string, hosts []string, log *slog.Logger) error {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	defer signal.Stop(signals)

	host, _, err := net.SplitHostPort(listen)
	if err != nil {
		return fmt.Errorf("--listen: %q is not an address; write it like %s", listen, defaultListen)
	}
	if host != "" && net.ParseIP(host) == nil {
		hosts = append(hosts, host)
	}
	cfg, err := g.loadConfig()
	if err != nil {
		return err
	}
	fallbacks, err := cfg.Fallbacks(launch.BaseURLs(os.Environ()))
	if err != nil {
		return err
	}
	w, err := g.open(log)
	if err != nil {
		return err
	}
	defer w.Close()
	ln, err := net.Listen("tcp", listen)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	defer ln.Close()

	options := gateway.Options{Upstreams: cfg.Upstreams(), Token: userToken(), Hosts: hosts, Logger: log}
	var degraded console.Ledger
	options.Fallbacks, options.OnDegraded = fallbacks, func(d weirhttp.Degradation) {
		if notice := degraded.Add(d); notice != "" {
			log.Info(notice)
		}
	}
	withdraw, err := publish(g, ln.Addr(), &options)
	if err != nil {
		return err
	}
	defer withdraw()
	gw, err := gateway.Start(ln, w, options)
	if err != nil {
		return err
	}
	log.Info("listening on http://" + ln.Addr().String())
	if options.Token != "" {
		log.Info("callers must give the token, which weir env prints")
	}
	log.Info(`to point a shell at it: eval "$(weir env)"`)

	select {
	case err := <-gw.Failed():
		return errors.Join(err, gw.Close())
	case <-signals:
		drain(gw, signals, log)
		return nil
	}
}

// publish settles the gateway's token and leaves the card that weir env reads.
// A generated token outlives the process, so that shells survive a restart.
func publish(g *globals, addr net.Addr, o *gateway.Options) (withdraw func(), err error) {
	dir, err := g.gateways()
	card := gateway.Card{URL: gateway.LocalURL(addr.String()), Started: time.Now()}
	var saved string
	if err == nil {
		saved = dir.Get(card.URL).Token
	}
	generate := o.Token == "" && o.NeedsToken(addr)
	if generate {
		o.Token = cmp.Or(saved, rand.Text())
	}
	// A WEIR_TOKEN that came from weir env is still the generated one.
	if generate || o.Token == saved {
		card.Token = o.Token
	}
	card.OwnToken = card.Token != o.Token

	if err == nil {
		err = dir.Put(card)
	}
	switch {
	case err != nil && generate && saved == "":
		return nil, fmt.Errorf("this gateway needs a token and cannot save one (%w); set WEIR_TOKEN", err)
	case err != nil:
		o.Logger.Warn("weir env may need --listen to find this gateway", "cause", err)
	case card.Token == "":
		return func() { _ = dir.Remove(card.URL) }, nil // a card left behind is seen to be stale
	}
	return func() {}, nil
}

// drain lets the calls under way finish, unless another signal comes first.
func drain(gw *gateway.Gateway, signals <-chan os.Signal, log *slog.Logger) {
	ctx, cancel := context.WithTimeout(context.Background(), drainFor)
	defer cancel()
	notice := time.AfterFunc(time.Second, func() {
		log.Info("waiting up to " + ui.Duration(drainFor) + " for calls to finish; interrupt again to cut them")
	})
	defer notice.Stop()
	go func() {
		select {
		case <-signals:
			cancel()
		case <-ctx.Done():
		}
	}()
	if gw.Shutdown(ctx) != nil {
		log.Warn("calls were still under way, and have been cut")
	}
}
