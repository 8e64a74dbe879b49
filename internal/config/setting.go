package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A setting is a node of the schema. It ties one key of the file, and all that
// is under it, to a part of a Config.
type setting interface {
	// read takes the setting from p, and reports to p what is wrong with it.
	read(p location)
	// write returns the setting as YAML, or nil if there is nothing to say.
	write() *yaml.Node
}

// A section is a mapping whose keys are known.
type section []key

type key struct {
	name string
	setting
}

// read takes the keys in the section's order and not the file's, so that a
// key's meaning may depend on those above it.
func (s section) read(p location) {
	names := make([]string, len(s))
	for i, k := range s {
		names[i] = k.name
	}
	entries := p.entries(alternatives(names))
	for _, k := range s {
		if i := slices.IndexFunc(entries, func(e location) bool { return e.name == k.name }); i >= 0 {
			k.read(entries[i])
		}
	}
	for _, e := range entries {
		if !slices.Contains(names, e.name) && !e.holdsAnchor() {
			e.report(unknownKey(e.name, names))
		}
	}
}

func (s section) write() *yaml.Node {
	n := &yaml.Node{Kind: yaml.MappingNode, Style: yaml.FlowStyle}
	for _, k := range s {
		value := k.write()
		if value == nil {
			continue
		}
		if value.Kind == yaml.MappingNode {
			n.Style = 0 // only the innermost mappings fit on a line
		}
		n.Content = append(n.Content, text(k.name), value)
	}
	if len(n.Content) == 0 {
		return nil
	}
	return n
}

// A table is a mapping whose keys are names that the user chooses.
type table struct {
	example string
	names   func() []string
	entry   func(name string) setting
}

func (t table) read(p location) {
	for _, e := range p.entries("a name such as " + t.example) {
		t.entry(e.name).read(e)
	}
}

func (t table) write() *yaml.Node {
	var s section
	for _, name := range t.names() {
		s = append(s, key{name, t.entry(name)})
	}
	return s.write()
}

// A syntax converts values of one kind from and to their text in the file.
type syntax[T any] struct {
	parse  func(string) (T, error)
	format func(T) string
}

// A scalar is a single value.
type scalar[T comparable] struct {
	field  *T
	syntax syntax[T]
}

// bind returns the setting that stores a value of that syntax in field.
func bind[T comparable](field *T, f syntax[T]) scalar[T] { return scalar[T]{field, f} }

func (s scalar[T]) read(p location) {
	value, err := s.syntax.parse(p.text())
	if err != nil {
		p.report(err)
		return
	}
	*s.field = value
}

func (s scalar[T]) write() *yaml.Node {
	var zero T
	if *s.field == zero {
		return nil
	}
	return text(s.syntax.format(*s.field))
}

// conditional is a setting that applies only when other settings allow. If
// applies returns an error, reading reports that error and writing omits the
// setting.
type conditional struct {
	setting
	applies func() error
}

func (o conditional) read(p location) {
	o.setting.read(p)
	p.report(o.applies())
}

func (o conditional) write() *yaml.Node {
	if o.applies() != nil {
		return nil
	}
	return o.setting.write()
}

// withFinish is a setting with a function to run after it has been read, which
// checks its keys against each other or stores the result.
type withFinish struct {
	setting
	finish func() error
}

func (t withFinish) read(p location) {
	t.setting.read(p)
	p.report(t.finish())
}

// located is a setting that remembers its place in the file, for problems that show
// only after the file has been read.
type located struct {
	setting
	where *problem
}

func (l located) read(p location) {
	*l.where = problem{line: p.line, path: p.path}
	l.setting.read(p)
}

// names is a list of names, or one alone.
type names struct{ field *[]string }

func (n names) read(p location) {
	*n.field = nil
	for _, item := range items(p.value) {
		if item.Kind != yaml.ScalarNode || isNull(item) {
			p.report(errors.New("must be a list of names, like [id, from]"))
			return
		}
		*n.field = append(*n.field, item.Value)
	}
}

func (n names) write() *yaml.Node {
	if len(*n.field) == 0 {
		return nil
	}
	return textList(*n.field)
}

func text(s string) *yaml.Node { return &yaml.Node{Kind: yaml.ScalarNode, Value: s} }

func textList(words []string) *yaml.Node {
	list := &yaml.Node{Kind: yaml.SequenceNode, Style: yaml.FlowStyle}
	for _, word := range words {
		list.Content = append(list.Content, text(word))
	}
	return list
}

// oneOf is the syntax of a value that is one of a few words.
func oneOf[T any](kind string, values ...T) syntax[T] {
	format := func(v T) string { return fmt.Sprint(v) }
	return syntax[T]{format: format, parse: func(s string) (T, error) {
		words := make([]string, len(values))
		for i, v := range values {
			if words[i] = format(v); strings.EqualFold(s, words[i]) {
				return v, nil
			}
		}
		var zero T
		return zero, notA(s, kind, alternatives(words))
	}}
}
