package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"github.com/weir/weir/internal/gateway"
	"github.com/weir/weir/internal/state"
)

// gateways returns where weir serve leaves word for weir env. That concerns one
// machine and holds tokens, so it is never in Redis.
func (g *globals) gateways() (gateway.Registry, error) {
	store, err := g.redis()
	if err != nil {
		return "", err
	}
	dir := g.stateName()
	if dir == "" || store != nil {
		dir, err = state.DefaultFolder()
	}
	if store != nil {
		dir = filepath.Join(dir, fmt.Sprintf("redis-%.8x", sha256.Sum256([]byte(store.String()))))
	}
	return gateway.Registry(filepath.Join(dir, "gateways")), err
}

// publish settles the gateway's token and leaves the card that weir env reads.
// A generated token outlives the process, so that shells survive a restart.
func publish(g *globals, addr net.Addr, o *gateway.Options) (withdraw func(), err error) {
	dir, err := g.gateways()
	card := gateway.Registration{URL: o.URL(addr), Started: time.Now()}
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

// findGateway returns the gateway at listen, or else the one that is running,
// or else the one that a plain weir serve would start.
func findGateway(ctx context.Context, g *globals, listen string, log *slog.Logger) (gateway.Address, error) {
	card, running := gateway.Registration{URL: strings.TrimSuffix(listen, "/")}, false
	if !strings.Contains(listen, "://") {
		card.URL = gateway.LocalURL(hostPort(cmp.Or(listen, defaultListen)))
	}
	if u, err := url.Parse(card.URL); err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
		return gateway.Address{}, errors.New("--listen: write an address like " + defaultListen + ", or a URL like https://weir.internal")
	}
	if dir, err := g.gateways(); err == nil {
		card = dir.Get(card.URL)
		if listen == "" {
			var found gateway.Registration
			if found, running = dir.Running(ctx); running {
				card = found
			}
		}
	}
	if listen == "" && !running {
		log.Warn("no weir serve is running on this state; start one at " + card.URL)
	}
	if card.OwnToken && userToken() == "" {
		return gateway.Address{}, errors.New("the gateway at " + card.URL + " was given its token by WEIR_TOKEN or --token-file; set WEIR_TOKEN to it here")
	}
	return gateway.Address{URL: card.URL, Token: cmp.Or(card.Token, userToken())}, nil
}
