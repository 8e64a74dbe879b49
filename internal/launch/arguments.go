package launch

import (
	"slices"
	"strings"
)

// arguments are the words that follow a client's name. Those after "--" are
// never flags.
type arguments []string

// option is one use of a flag that takes a value.
type option struct {
	value      string
	start, end int // the words that spell it
}

func (a arguments) flags() arguments {
	if end := slices.Index(a, "--"); end >= 0 {
		return a[:end]
	}
	return a
}

// has reports whether any of these flags or subcommands is given.
func (a arguments) has(names ...string) bool {
	return slices.ContainsFunc(a.flags(), func(word string) bool {
		name, _, _ := strings.Cut(word, "=")
		return slices.Contains(names, name)
	})
}

// options returns each use of a flag with these names, in order, whether it is
// spelled "--flag value", "--flag=value" or "-fvalue".
func (a arguments) options(names ...string) []option {
	var found []option
	words := a.flags()
	for i := 0; i < len(words); i++ {
		word := words[i]
		name, value, joined := strings.Cut(word, "=")
		switch {
		case joined && slices.Contains(names, name):
			found = append(found, option{value, i, i + 1})
		case slices.Contains(names, word) && i+1 < len(words):
			found = append(found, option{words[i+1], i, i + 2})
			i++
		case len(word) > 2 && slices.Contains(names, word[:2]):
			found = append(found, option{word[2:], i, i + 1})
		}
	}
	return found
}

// last returns the last use of a flag, which is the one that clients obey. If
// there is none, it returns an empty option positioned before the first
// argument.
func (a arguments) last(names ...string) (o option, ok bool) {
	found := a.options(names...)
	if len(found) == 0 {
		return option{}, false
	}
	return found[len(found)-1], true
}
