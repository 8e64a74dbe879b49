package config

import (
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/policy"
)

// match is a list of statuses, outcomes and the word timeout.
type match struct{ field *weir.Match }

func (m match) read(p place) {
	list := items(p.value)
	if len(list) == 0 {
		p.report(m.add(""))
	}
	for _, item := range list {
		p.value = item
		for word := range strings.SplitSeq(p.text(), ",") {
			p.report(m.add(strings.TrimSpace(word)))
		}
	}
}

func (m match) add(word string) error {
	name := strings.NewReplacer(" ", "_", "-", "_", "'", "").Replace(strings.ToLower(word))
	switch status, err := strconv.Atoi(name); {
	case err == nil && status >= 400 && status < 600:
		m.field.Statuses = append(m.field.Statuses, status)
		return nil
	case name == "4xx" || name == "5xx":
		for i := range 100 {
			m.field.Statuses = append(m.field.Statuses, int(name[0]-'0')*100+i)
		}
		return nil
	case name == "timeout":
		m.field.Timeout = true
		return nil
	}
	words := []string{"a status like 429 or 5xx", "timeout"}
	for outcome := policy.OK + 1; outcome < policy.Outcomes; outcome++ {
		if name == outcome.String() {
			m.field.Outcomes = append(m.field.Outcomes, weir.Outcome(outcome))
			return nil
		}
		words = append(words, outcome.String())
	}
	return notA(word, "an error status or an outcome", alternatives(words))
}

func (m match) write() *yaml.Node {
	if m.field.IsZero() {
		return nil
	}
	var words []string
	for rest := m.field.Statuses; len(rest) > 0; {
		word, n := strconv.Itoa(rest[0]), 1
		if rest[0]%100 == 0 && len(rest) >= 100 && rest[99] == rest[0]+99 {
			word, n = word[:1]+"xx", 100
		}
		words, rest = append(words, word), rest[n:]
	}
	for _, outcome := range m.field.Outcomes {
		words = append(words, outcome.String())
	}
	if m.field.Timeout {
		words = append(words, "timeout")
	}
	return textList(words)
}
