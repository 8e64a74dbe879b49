package state

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"
)

// ID says which dependency a cell is for. Processes share a cell by its URL,
// Account and Model, or by its Upstream where there is no URL.
type ID struct {
	Upstream, Model string
	// URL and Account may hold secrets. Only keyed hashes of them are stored.
	URL, Account string
	// Hold marks the cell of a trip by hand, whose Upstream is a pattern.
	Hold bool
}

// Label is all that is stored of an ID.
type Label struct {
	Upstream, Model string
	// Origin stands for the URL, and Account for the URL and the account. Each
	// is zero where the ID had no URL.
	Origin, Account uint64
	Hold            bool
}

// Name returns the name by which people know the dependency.
func (l Label) Name() string {
	if l.Model == "" {
		return l.Upstream
	}
	return l.Upstream + "/" + l.Model
}

// Identify returns the key and the label of id's cell, in a store whose hashes
// are keyed by salt.
func (id ID) Identify(salt []byte) (key uint64, _ Label) {
	l := Label{Upstream: shorten(id.Upstream), Model: shorten(id.Model), Hold: id.Hold}
	switch {
	case id.Hold:
		return hash(salt, "hold", id.Upstream), l
	case id.URL == "":
		return hash(salt, "name", id.Upstream, id.Account, id.Model), l
	}
	l.Origin, l.Account = hash(salt, "origin", id.URL), hash(salt, "account", id.URL, id.Account)
	return hash(salt, "url", id.URL, id.Account, id.Model), l
}

// Identify is [ID.Identify] for the row of that name in table.
func (table Table) Identify(salt []byte, name string) (key uint64, _ Label) {
	l := Label{Upstream: shorten(name)}
	return hash(salt, "ledger", strconv.Itoa(int(table)), l.Upstream), l
}

// hash returns a keyed hash of parts that is not zero. Keys are stored, so what goes
// into them must never change.
func hash(salt []byte, parts ...string) uint64 {
	h := hmac.New(sha256.New, salt)
	for _, p := range parts {
		_, _ = fmt.Fprintf(h, "%d:%s", len(p), p)
	}
	return binary.LittleEndian.Uint64(h.Sum(nil)) | 1<<63
}

func shorten(name string) string {
	return strings.ToValidUTF8(name[:min(len(name), MaxName)], "")
}
