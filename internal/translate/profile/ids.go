package profile

import (
	"crypto/sha256"
	"encoding/base32"
	"strings"
)

// IDs gives out call ids that a server accepts and that differ from each other.
// The same ids in the same order always map alike, so that a conversation's
// start, and with it the prompt cache, stays the same as the conversation grows.
type IDs struct {
	short bool
	used  map[string]bool
	last  map[string]string // the latest id that each was mapped to
}

// IDs returns an empty set of ids for p's server.
func (p Profile) IDs() *IDs {
	return &IDs{short: p.Mistral(), used: map[string]bool{}, last: map[string]string{}}
}

// Reserve keeps id from being given out.
func (s *IDs) Reserve(id string) { s.used[id] = true }

// New returns the id for a new call: id itself, if that will do.
func (s *IDs) New(id string) string {
	fitted := id
	if previous, repeated := s.last[id]; repeated {
		fitted = s.derive(previous)
	}
	for !s.accepts(fitted) || s.used[fitted] {
		fitted = s.derive(fitted)
	}
	s.used[fitted], s.last[id] = true, fitted
	return fitted
}

// Of returns what New last returned for id, or a new id if it has not seen it.
func (s *IDs) Of(id string) string {
	if fitted, ok := s.last[id]; ok {
		return fitted
	}
	return s.New(id)
}

const (
	shortID = 9  // Mistral's, exactly
	longID  = 40 // the most that Chat Completions takes; the other formats take 64
)

func (s *IDs) accepts(id string) bool {
	if s.short {
		return len(id) == shortID && Plain(id) == id && !strings.ContainsAny(id, "_-")
	}
	return id != "" && len(id) <= longID && Plain(id) == id
}

func (s *IDs) derive(id string) string {
	if s.short {
		return Digest(id)[:shortID]
	}
	return "call_" + Digest(id)
}

// Digest returns 24 letters and digits that stand for text.
func Digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return base32.StdEncoding.EncodeToString(sum[:15])
}

// Plain replaces each character that some provider refuses in an id or a name.
func Plain(text string) string {
	return strings.Map(func(r rune) rune {
		if r == '-' || r >= '0' && r <= '9' || r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' {
			return r
		}
		return '_'
	}, text)
}
