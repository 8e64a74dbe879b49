package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"
)

// Directory is a private folder where long-lived gateways leave a Card each, so
// that their user's other processes can find them.
type Directory string

// A Card says how to reach a gateway, which may since have stopped.
type Card struct {
	URL     string    `json:"url"`
	Started time.Time `json:"started"`
	// Token is the one that the gateway generated. One that its user chose is
	// never written down, and OwnToken is set instead.
	Token    string `json:"token,omitempty"`
	OwnToken bool   `json:"own_token,omitempty"`
}

func (d Directory) file(gatewayURL string) string {
	return filepath.Join(string(d), url.QueryEscape(strings.TrimPrefix(gatewayURL, "http://"))+".json")
}

// Put leaves c in place of any card for the same URL. Only its user can read it.
func (d Directory) Put(c Card) error {
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return err
	}
	f, err := os.CreateTemp(string(d), "*.tmp")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	if err := errors.Join(json.NewEncoder(f).Encode(c), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), d.file(c.URL))
}

// Remove takes away the card for that URL.
func (d Directory) Remove(gatewayURL string) error { return os.Remove(d.file(gatewayURL)) }

// Get returns the card for that URL, or a blank one if there is none to read.
func (d Directory) Get(gatewayURL string) Card {
	c, err := readCard(d.file(gatewayURL))
	if err != nil {
		return Card{URL: gatewayURL}
	}
	return c
}

// Running returns the card of the latest gateway to start that still answers.
func (d Directory) Running(ctx context.Context) (Card, bool) {
	var cards []Card
	files, _ := os.ReadDir(string(d)) // a folder that cannot be read holds no cards
	for _, f := range files {
		if c, err := readCard(filepath.Join(string(d), f.Name())); err == nil {
			cards = append(cards, c)
		}
	}
	slices.SortFunc(cards, func(a, b Card) int { return b.Started.Compare(a.Started) })
	for _, c := range cards {
		if Answers(ctx, c.URL) {
			return c, true
		}
	}
	return Card{}, false
}

func readCard(file string) (c Card, err error) {
	f, err := os.Open(file)
	if err != nil {
		return c, err
	}
	defer f.Close()
	// In a shared folder, another user could plant a card to draw callers' keys.
	if info, err := f.Stat(); err != nil || runtime.GOOS != "windows" && info.Mode().Perm()&0o077 != 0 {
		return c, fs.ErrPermission
	}
	err = json.NewDecoder(f).Decode(&c)
	return c, err
}
