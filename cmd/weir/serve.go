package main

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/gateway"
	"github.com/weir/weir/internal/ui"
)

const (
	defaultListen      = "127.0.0.1:7433"
	defaultDrain       = 30 * time.Second
	defaultConnections = 8192
)

// serveFlags holds the flags of weir serve.
type serveFlags struct {
	listen            string
	hosts             []string
	tokenFile         string
	certFile, keyFile string
	logFormat         string
	drain             config.Duration
	maxConnections    int
}

func newServe(g *globals) *cobra.Command {
	f := serveFlags{drain: config.Duration(defaultDrain)}
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run a long-lived gateway",
		Long: `Serve runs a gateway until it is stopped. A request for /UPSTREAM/rest goes to
that upstream's URL + /rest, paced and retried together with the calls of every
other weir process on the same state.

If it holds keys or listens beyond loopback, callers must give a token: that of
--token-file or $WEIR_TOKEN (demanded whenever one is given), or else one that
it generates and weir env prints.

SIGHUP reloads the configuration, the token's file and the certificate. SIGTERM
or an interrupt stops it, once the answers on their way have arrived.`,
		Example: `  weir serve
  eval "$(weir env)"     # in another shell, before starting agents there

  weir serve --listen :7433 --allow-host weir.internal --token-file token \
    --tls-cert cert.pem --tls-key key.pem --log-format json`,
		Args:              noArguments,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := f.check(); err != nil {
				return err
			}
			defer reserveHeadroom()()
			s := service{globals: g, flags: f, log: f.logger(cmd.ErrOrStderr())}
			err := s.run()
			if err != nil && f.logFormat == "json" {
				s.log.Error(err.Error())
				return exitStatus(1)
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.listen, "listen", defaultListen, "`address` to listen on: HOST:PORT, or a port on loopback")
	flags.StringSliceVar(&f.hosts, "allow-host", nil, "host `name` that callers may use, besides localhost and numeric addresses (repeatable)")
	flags.StringVar(&f.tokenFile, "token-file", "", "`file` that holds the token, in place of $WEIR_TOKEN")
	flags.StringVar(&f.certFile, "tls-cert", "", "serve HTTPS with the certificate chain in this PEM `file`")
	flags.StringVar(&f.keyFile, "tls-key", "", "PEM `file` of the certificate's key")
	flags.StringVar(&f.logFormat, "log-format", "text", "`format` of the log: text or json")
	flags.Var(&f.drain, "drain", "how long calls may go on after SIGTERM")
	flags.IntVar(&f.maxConnections, "max-connections", defaultConnections, "the `number` of connections that callers may have open")
	return cmd
}

// check finds the flags that make no sense, and completes the address and hosts.
func (f *serveFlags) check() error {
	f.listen = hostPort(f.listen)
	host, _, err := net.SplitHostPort(f.listen)
	switch {
	case err != nil:
		return fmt.Errorf("--listen: %q is not an address; write it like %s", f.listen, defaultListen)
	case (f.certFile == "") != (f.keyFile == ""):
		return errors.New("--tls-cert and --tls-key go together")
	case f.logFormat != "text" && f.logFormat != "json":
		return fmt.Errorf("--log-format: %q is neither text nor json", f.logFormat)
	case gateway.MaxCalls(f.maxConnections) < 1:
		return fmt.Errorf("--max-connections: %d leaves no room for a call", f.maxConnections)
	case slices.ContainsFunc(f.hosts, func(name string) bool { return name == "" || strings.ContainsAny(name, "/* ") }):
		return errors.New("--allow-host: write each name in full and alone, like weir.internal, with no scheme, space or *")
	case host != "" && net.ParseIP(host) == nil:
		f.hosts = append(f.hosts, host)
	}
	return nil
}

func (f *serveFlags) logger(w io.Writer) *slog.Logger {
	if f.logFormat == "json" {
		return slog.New(slog.NewJSONHandler(w, nil))
	}
	return ui.Logger(w)
}

// hostPort reads a bare port as one on loopback.
func hostPort(listen string) string {
	if _, err := strconv.Atoi(listen); err == nil {
		return "127.0.0.1:" + listen
	}
	return listen
}
