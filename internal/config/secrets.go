package config

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"unicode"
)

const (
	digits         = "0123456789"
	capitals       = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	wordCharacters = capitals + "abcdefghijklmnopqrstuvwxyz_" + digits

	redacted = "REDACTED"
)

// mayBeSecret reports whether s could be a key or a URL typed in the wrong
// place. No value that a message needs to quote looks like either.
func mayBeSecret(s string) bool {
	return len(s) > 24 || strings.ContainsAny(s, "@?=") || strings.HasPrefix(s, "sk-")
}

// redactKey returns a YAML key in a form that is safe to show in a message. A
// missing space can make a secret value part of its key, as in url:https://….
func redactKey(name string) string {
	i := strings.IndexAny(name, ":=@? ")
	switch {
	case strings.HasPrefix(name, "sk-"):
		return redacted
	case i >= 0 && mayBeSecret(name):
		return name[:i+1] + "…"
	}
	return name
}

// parseURL checks an upstream's base URL. Its errors never quote it.
func parseURL(s string) (string, error) {
	u, err := url.Parse(s)
	switch {
	case strings.Contains(s, "${"):
		return "", errors.New("variables are not expanded here; write the URL in full")
	case err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" || strings.Contains(s, " "):
		return "", errors.New("the value is not a URL; write it like https://api.example.com or http://localhost:8080/v1")
	case u.Fragment != "":
		return "", errors.New("the part after # would never be sent; remove it, or write # as %23")
	}
	u.Path, u.RawPath = strings.TrimRight(u.Path, "/"), strings.TrimRight(u.RawPath, "/")
	return u.String(), nil
}

func redactURL(s string) string {
	u, err := url.Parse(s)
	if err != nil {
		return redacted
	}
	if u.User != nil {
		u.User = url.User(redacted)
	}
	if u.RawQuery != "" {
		u.RawQuery = redacted
	}
	return u.String()
}

// readKey takes the upstream's key from the variable that key_env names.
func (u *upstream) readKey(variable string) (string, error) {
	u.Key = strings.TrimSpace(os.Getenv(variable))
	switch {
	case strings.ContainsFunc(u.Key, unicode.IsControl):
		return "", fmt.Errorf("%s holds a line break or another control character; set it to the key alone", variable)
	case u.Key != "":
		return variable, nil
	case looksLikeVariable(variable):
		return "", fmt.Errorf("%s is empty or not set; export it, or remove key_env to use each caller's own key", variable)
	}
	return nameKey(variable)
}

// nameKey checks key_env without reading the key.
func nameKey(variable string) (string, error) {
	if looksLikeVariable(variable) || strings.TrimSpace(os.Getenv(variable)) != "" {
		return variable, nil
	}
	return "", errors.New("the value does not name a variable that is set; write the name alone, like OPENAI_API_KEY, and never the key itself")
}

// looksLikeVariable tells a variable's name from a key pasted in its place:
// names are short words in capitals.
func looksLikeVariable(s string) bool {
	for word := range strings.SplitSeq(s, "_") {
		if len(word) > 15 || strings.Trim(word, capitals+digits) != "" {
			return false
		}
	}
	return s != ""
}
