package config

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A setting ties one place in the file to a part of a Config.
type setting interface {
	// read takes the setting from p, and reports to p what is wrong with it.
	read(p place)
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
func (s section) read(p place) {
	names := make([]string, len(s))
	for i, k := range s {
		names[i] = k.name
	}
	entries := p.entries(alternatives(names))
	for _, k := range s {
		if i := slices.IndexFunc(entries, func(e place) bool { return e.name == k.name }); i >= 0 {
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

func (t table) read(p place) {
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

// A form is how values of one kind are written.
type form[T any] struct {
	parse  func(string) (T, error)
	format func(T) string
}

// A scalar is a single value.
type scalar[T comparable] struct {
	field *T
	form  form[T]
}

func bind[T comparable](field *T, f form[T]) scalar[T] { return scalar[T]{field, f} }

func (s scalar[T]) read(p place) {
	value, err := s.form.parse(p.text())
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
	return text(s.form.format(*s.field))
}

// only is a setting that other settings can make pointless. While applies
// returns an error, the setting is refused on reading and left out on writing.
type only struct {
	setting
	applies func() error
}

func (o only) read(p place) {
	o.setting.read(p)
	p.report(o.applies())
}

func (o only) write() *yaml.Node {
	if o.applies() != nil {
		return nil
	}
	return o.setting.write()
}

// then is a setting with a last step that needs all of it.
type then struct {
	setting
	finish func() error
}

func (t then) read(p place) {
	t.setting.read(p)
	p.report(t.finish())
}

func text(s string) *yaml.Node { return &yaml.Node{Kind: yaml.ScalarNode, Value: s} }

func textList(words []string) *yaml.Node {
	list := &yaml.Node{Kind: yaml.SequenceNode, Style: yaml.FlowStyle}
	for _, word := range words {
		list.Content = append(list.Content, text(word))
	}
	return list
}

// oneOf is the form of a value that is one of a few words.
func oneOf[T any](kind string, values ...T) form[T] {
	format := func(v T) string { return fmt.Sprint(v) }
	return form[T]{format: format, parse: func(s string) (T, error) {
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
