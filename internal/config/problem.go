package config

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
)

// A problem is one mistake in a file. Its line is zero if that is not known.
type problem struct {
	line int
	path string
	err  error
}

func (p problem) in(file string) error {
	if p.line > 0 {
		file = fmt.Sprint(file, ":", p.line)
	}
	if p.path == "" {
		return fmt.Errorf("%s: %w", file, p.err)
	}
	return fmt.Errorf("%s: %s: %w", file, p.path, p.err)
}

// syntaxProblem rewords the parser's error, which is the only place where the
// line is given. It names the causes that cannot be seen or that pasting brings.
func syntaxProblem(err error, source string) problem {
	message, line := strings.TrimPrefix(err.Error(), "yaml: "), 0
	if rest, ok := strings.CutPrefix(message, "line "); ok {
		var number string
		number, message, _ = strings.Cut(rest, ": ")
		line, _ = strconv.Atoi(number)
	}
	for i, content := range strings.Split(source, "\n") {
		switch content, _, _ = strings.Cut(content, "#"); {
		case strings.HasPrefix(strings.TrimLeft(content, " "), "\t") && strings.TrimSpace(content) != "":
			return problem{line: i + 1, err: errors.New("this line is indented with a tab; YAML takes only spaces")}
		case strings.Contains(content, "\u00a0"):
			return problem{line: i + 1, err: errors.New("this line holds a non-breaking space; type a plain one in its place")}
		case strings.HasPrefix(content, "```"):
			return problem{line: i + 1, err: errors.New("``` is Markdown, not YAML; remove this line")}
		}
	}
	return problem{line: line, err: fmt.Errorf(
		"not valid YAML: %s; write key: value, line up the indents, and close each quote and bracket", message)}
}

// notA says that s is not a value of that kind, and what to write instead.
func notA(s, kind, advice string) error {
	switch {
	case s == "":
		return fmt.Errorf("needs %s; write %s", kind, advice)
	case mayBeSecret(s):
		return fmt.Errorf("the value is not %s; write %s", kind, advice)
	}
	return fmt.Errorf("%q is not %s; write %s", s, kind, advice)
}

func unknownKey(name string, known []string) error {
	if before, _, found := strings.Cut(name, ":"); found && slices.Contains(known, before) {
		return fmt.Errorf("unknown key; put a space after %q", before+":")
	}
	if slices.Contains(known, "key_env") && slices.Contains([]string{"key", "api_key", "token"}, name) {
		return errors.New("unknown key; keep the secret in a variable, and name that in key_env")
	}
	if near, ok := nearest(name, known); ok {
		return fmt.Errorf("unknown key; did you mean %s?", near)
	}
	return fmt.Errorf("unknown key; here you can write %s", alternatives(known))
}

// nearest returns the known word that word is most likely a slip for: one that
// is a few letters away, or else a part of it.
func nearest(word string, known []string) (near string, ok bool) {
	word = strings.ToLower(word)
	least := len(word)/3 + 2
	for _, k := range known {
		if d := levenshtein.ComputeDistance(word, k); d < min(least, len(k)) {
			near, least = k, d
		}
	}
	for _, k := range known {
		if near == "" && len(k) > 2 && strings.Contains(word, k) {
			near = k
		}
	}
	return near, near != ""
}

// alternatives lists words as "a, b or c".
func alternatives(words []string) string {
	last := len(words) - 1
	if last == 0 {
		return words[0]
	}
	return strings.Join(words[:last], ", ") + " or " + words[last]
}
