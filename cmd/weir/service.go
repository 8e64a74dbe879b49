package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"
	"unicode/utf8"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/gateway"
	"github.com/weir/weir/internal/launch"
	"github.com/weir/weir/internal/launch/console"
	"github.com/weir/weir/internal/words"
	"github.com/weir/weir/weirhttp"
)

// drainGrace is how long calls may still be sent once a drain has begun. It lets
// short waits end, and a load balancer notice.
const drainGrace = 3 * time.Second

// service is the life of weir serve: its start, reloads and drain.
type service struct {
	globals  *globals
	flags    serveFlags
	log      *slog.Logger
	degraded console.DegradedCounts
	gateway  *gateway.Gateway
}

func (s *service) run() error {
	stops, reloads := make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(stops, os.Interrupt, syscall.SIGTERM)
	defer signal.Stop(stops)
	signal.Notify(reloads, syscall.SIGHUP)
	defer signal.Stop(reloads)

	options, err := s.load()
	if err != nil {
		return err
	}
	w, err := s.globals.open(s.log)
	if err != nil {
		return err
	}
	defer w.Close()
	ln, err := net.Listen("tcp", s.flags.listen)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	defer ln.Close()
	withdraw, err := publish(s.globals, ln.Addr(), &options)
	if err != nil {
		return err
	}
	defer withdraw()
	if s.gateway, err = gateway.Start(ln, w, options); err != nil {
		return err
	}
	s.announce(ln.Addr())

	for {
		select {
		case err := <-s.gateway.Failed():
			return errors.Join(err, s.gateway.Close())
		case <-reloads:
			if err := s.reload(w); err != nil {
				s.log.Error("not reloaded, so the old settings stay: " + err.Error())
			} else {
				s.log.Info("reloaded")
			}
		case <-stops:
			s.drain(stops)
			return nil
		}
	}
}

// load reads every file that the gateway's options come from.
func (s *service) load() (gateway.Options, error) {
	f := &s.flags
	o := gateway.Options{Token: userToken(), Hosts: f.hosts, MaxConnections: f.maxConnections, Logger: s.log, OnDegraded: s.noteDegraded}
	cfg, err := s.globals.loadConfig()
	if err != nil {
		return o, err
	}
	if o.Fallbacks, err = cfg.Fallbacks(launch.BaseURLs(os.Environ())); err != nil {
		return o, err
	}
	o.Upstreams = cfg.Upstreams()
	if f.tokenFile != "" {
		if o.Token, err = readToken(f.tokenFile); err != nil {
			return o, fmt.Errorf("--token-file: %w", err)
		}
	}
	if f.certFile != "" {
		certificate, err := tls.LoadX509KeyPair(f.certFile, f.keyFile)
		if err != nil {
			return o, fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		o.Certificate = &certificate
	}
	return o, nil
}

func readToken(file string) (string, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return "", err
	}
	words := strings.Fields(strings.TrimPrefix(string(text), "\ufeff"))
	if len(words) != 1 || !utf8.Valid(text) {
		return "", errors.New(file + " must hold one word, the token, in UTF-8")
	}
	return words[0], nil
}

func (s *service) noteDegraded(d weirhttp.Degradation) {
	if notice := s.degraded.Add(d); notice != "" {
		s.log.Info(notice)
	}
}

func (s *service) announce(addr net.Addr) {
	address := s.gateway.Address()
	scheme, _, _ := strings.Cut(address.URL, "://")
	s.log.Info("listening on " + scheme + "://" + addr.String())
	switch {
	case s.flags.tokenFile != "":
		s.log.Info("callers must give the token in " + s.flags.tokenFile)
	case userToken() != "":
		s.log.Info("callers must give the token in $" + tokenVariable)
	case address.Token != "":
		s.log.Info("callers must give the token, which weir env prints")
	}
	if s.flags.logFormat == "text" {
		if address.Token != "" {
			address.Token = "TOKEN"
		}
		s.log.Info("the dashboard is at " + address.Base() + "/")
		s.log.Info(`to point a shell at it: eval "$(weir env)"`)
	}
}

func (s *service) reload(w *weir.Weir) error {
	options, err := s.load()
	if err != nil {
		return err
	}
	options.Token = cmp.Or(options.Token, s.gateway.Address().Token) // a generated one stays
	if err := s.gateway.Reload(options); err != nil {
		return err
	}
	engine.Of(w).SetAlarms(s.globals.alarms)
	return nil
}

// drain lets the calls under way finish, unless another signal comes first.
func (s *service) drain(stops <-chan os.Signal) {
	bound := time.Duration(s.flags.drain)
	ctx, cancel := context.WithTimeout(context.Background(), bound)
	defer cancel()
	notice := time.AfterFunc(time.Second, func() {
		s.log.Info("waiting up to " + words.Duration(bound) + " for calls to finish; interrupt again to cut them")
	})
	defer notice.Stop()
	go func() {
		select {
		case <-stops:
			cancel()
		case <-ctx.Done():
		}
	}()
	if cut := s.gateway.Drain(ctx, min(drainGrace, bound/10)); cut > 0 {
		s.log.Warn("stopped, cutting the calls still under way", "calls", cut)
	} else {
		s.log.Info("stopped")
	}
}
