package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// file is a configuration file while it is read.
type file struct {
	problems []problem
	// mappings holds the entries of each mapping met so far, so that one that
	// is merged many times, or into itself, is gone through once.
	mappings map[*yaml.Node][]entry
}

type entry struct{ key, value *yaml.Node }

// A place is one key of the file, with its value.
type place struct {
	file  *file
	path  string
	name  string
	line  int
	value *yaml.Node
}

// read fills in root from data, and returns all the problems that it met.
func read(name string, data []byte, root setting) error {
	f := &file{mappings: make(map[*yaml.Node][]entry)}
	found := false
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); err != nil {
			if !errors.Is(err, io.EOF) {
				f.problems = append(f.problems, syntaxProblem(err, string(data)))
			}
			break
		}
		top := place{file: f, line: document.Line, value: document.Content[0]}
		switch {
		case isNull(top.value):
		case found:
			top.report(errors.New("a second document starts here; remove the --- and join the two"))
		default:
			found = true
			root.read(top)
		}
	}

	slices.SortStableFunc(f.problems, func(a, b problem) int { return cmp.Compare(a.line, b.line) })
	var errs []error
	for _, p := range f.problems {
		errs = append(errs, p.in(name))
	}
	return errors.Join(errs...)
}

// report records err, if there is one, as a problem at p.
func (p place) report(err error) {
	if err != nil {
		p.file.problems = append(p.file.problems, problem{p.line, p.path, err})
	}
}

// text returns the single value at p, or "" if p holds anything else.
func (p place) text() string {
	if p.value.Kind != yaml.ScalarNode || isNull(p.value) {
		return ""
	}
	return strings.TrimSpace(p.value.Value)
}

// holdsAnchor reports whether p is there only for other places to refer to.
func (p place) holdsAnchor() bool { return strings.HasPrefix(p.name, "x-") && p.value.Anchor != "" }

// entries returns the keys under p. If p holds something else, it reports that
// the wanted keys belong there.
func (p place) entries(wanted string) []place {
	if isNull(p.value) {
		return nil
	}
	if p.value.Kind != yaml.MappingNode {
		p.report(fmt.Errorf("needs keys, each followed by a colon and a space: %s", wanted))
		return nil
	}
	var places []place
	for _, e := range p.flatten(p.value) {
		places = append(places, p.child(e))
	}
	return places
}

func (p place) child(e entry) place {
	path := strings.TrimPrefix(p.path+"."+redactKey(e.key.Value), ".")
	return place{file: p.file, path: path, name: e.key.Value, line: e.key.Line, value: e.value}
}

// flatten returns a mapping's own entries, and then those that it merges.
func (p place) flatten(mapping *yaml.Node) []entry {
	if entries, ok := p.file.mappings[mapping]; ok {
		return entries
	}
	p.file.mappings[mapping] = nil

	var entries, merged []entry
	lines := make(map[string]int)
	for _, e := range pairs(mapping) {
		first, repeated := lines[e.key.Value]
		switch {
		case e.key.Tag == "!!merge":
			merged = append(merged, p.child(e).merge()...)
		case repeated:
			p.child(e).report(fmt.Errorf("is already set on line %d; keep one of the two", first))
		default:
			entries, lines[e.key.Value] = append(entries, e), e.key.Line
		}
	}
	for _, e := range merged {
		if _, overridden := lines[e.key.Value]; !overridden {
			entries, lines[e.key.Value] = append(entries, e), e.key.Line
		}
	}
	p.file.mappings[mapping] = entries
	return entries
}

// merge returns the entries that the << at p brings in.
func (p place) merge() []entry {
	var entries []entry
	for _, source := range items(p.value) {
		if source.Kind != yaml.MappingNode {
			p.report(errors.New("only keys can be merged; write it like <<: *name"))
			continue
		}
		entries = append(entries, p.flatten(source)...)
	}
	return entries
}

// pairs returns a mapping's entries as they were meant. Between braces YAML
// reads tokens: 30,000/min as two entries, the second with no value, so those
// are joined again.
func pairs(mapping *yaml.Node) []entry {
	var entries []entry
	for pair := range slices.Chunk(mapping.Content, 2) {
		e := entry{resolve(pair[0]), resolve(pair[1])}
		if last := len(entries) - 1; last >= 0 && isNull(e.value) && continues(entries[last].value, e.key) {
			joined := *entries[last].value
			joined.Value += "," + e.key.Value
			entries[last].value = &joined
			continue
		}
		entries = append(entries, e)
	}
	return entries
}

// continues reports whether next is digits that follow value after a bare comma.
func continues(value, next *yaml.Node) bool {
	return next.Line == value.Line && next.Column == value.Column+len(value.Value)+len(",") &&
		strings.IndexAny(next.Value, digits) == 0
}

// items returns the items of a list, or n alone if it is not one.
func items(n *yaml.Node) []*yaml.Node {
	if n.Kind != yaml.SequenceNode {
		return []*yaml.Node{n}
	}
	all := make([]*yaml.Node, len(n.Content))
	for i, item := range n.Content {
		all[i] = resolve(item)
	}
	return all
}

func resolve(n *yaml.Node) *yaml.Node { return cmp.Or(n.Alias, n) }

func isNull(n *yaml.Node) bool { return n.Tag == "!!null" }
