package state

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"
)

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

// Identify is [ID.Identify] for the ledger of that name in b.
func (b Table) Identify(salt []byte, name string) (key uint64, _ Label) {
	l := Label{Upstream: shorten(name)}
	return hash(salt, "ledger", strconv.Itoa(int(b)), l.Upstream), l
}

// hash returns a keyed hash of parts that is not zero.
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
