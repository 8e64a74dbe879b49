package config

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/mcp"
)

// mcpKeys returns the keys that only an MCP server has.
func (u *upstream) mcpKeys() section {
	s := &u.mcp
	return section{
		{"command", conditional{command{&s.Command}, u.forMCP}},
		{"dir", conditional{bind(&s.Dir, syntax[string]{parseDir, strings.Clone}), u.forCommand}},
		{"env", conditional{secrets(&s.Env, "API_KEY", checkVariable), u.forCommand}},
		{"headers", conditional{secrets(&s.Headers, "Authorization", checkHeader), u.forRemote}},
		{"tools", conditional{table{
			example: "search",
			names:   func() []string { return slices.Sorted(maps.Keys(s.Tools)) },
			entry:   u.toolSchema,
		}, u.forMCP}},
	}
}

func (u *upstream) toolSchema(name string) setting {
	tool := u.mcp.Tools[name]
	return withFinish{section{
		{"effect", bind(&tool.Effect, oneOf("an effect", mcp.ReadOnly, mcp.Idempotent, mcp.Write))},
		{"limits", limitKeys(&tool.Limits)},
		{"timeouts", timeoutKeys(&tool.Timeouts.FirstByte, &tool.Timeouts.Idle)},
	}, func() error {
		if name == "" || strings.Contains(name, "*") {
			return errors.New("a tool's name is matched exactly; write it as the server lists it, without *")
		}
		if u.mcp.Tools == nil {
			u.mcp.Tools = map[string]mcp.Tool{}
		}
		u.mcp.Tools[name] = tool
		return checkNoTokens(tool.Limits)
	}}
}

func (u *upstream) forMCP() error {
	if u.API == mcpAPI || u.badAPI {
		return nil
	}
	return errors.New("has no effect unless api is mcp; set api, or remove this key")
}

func (u *upstream) forCommand() error {
	if u.API == mcpAPI && u.hasURL {
		return errors.New("has no effect on a server with a url; remove this key")
	}
	return u.forMCP()
}

func (u *upstream) forRemote() error {
	if u.API == mcpAPI && !u.hasURL {
		return errors.New("has no effect on a server without a url; a command takes env")
	}
	return u.forMCP()
}

func (u *upstream) checkMCP() error {
	u.mcp.Errors = mcp.Patterns{Ignore: u.Errors.Ignore, Throttled: u.Errors.Throttled, Unavailable: u.Errors.Unavailable}
	switch {
	case u.hasURL && u.mcp.Command != nil:
		return errors.New("has both a command and a url; keep one of the two")
	case !u.hasURL && u.mcp.Command == nil:
		return errors.New("needs a command like [npx, some-server], or a url like https://example.com/mcp")
	case !u.hasURL && u.keyEnv != "":
		return errors.New("key_env is for a server with a url; give a command its key with env, like {API_KEY: '${API_KEY}'}")
	}
	return checkNoTokens(u.Policy.Limits, u.FallbackLimit)
}

func checkNoTokens(limits ...weir.Limits) error {
	if slices.ContainsFunc(limits, func(l weir.Limits) bool { return l.Tokens != weir.Rate{} }) {
		return errors.New("a tool uses no tokens; limit its requests or concurrency")
	}
	return nil
}

// showURL returns the upstream's URL as it may be printed. Hosted MCP servers
// often have the key in the path.
func (u *upstream) showURL(s string) string {
	if parsed, err := url.Parse(s); err == nil && u.API == mcpAPI && !slices.Contains([]string{"", "/mcp", "/v1/mcp"}, parsed.Path) {
		parsed.Path, parsed.RawPath = "/"+redacted, ""
		s = parsed.String()
	}
	return redactURL(s)
}

func parseDir(s string) (string, error) {
	if s == "" || s[0] == '~' {
		return "", errors.New("needs a folder; write it like /srv/docs or ${HOME}/docs")
	}
	return s, nil
}

func checkVariable(name string) error {
	if name == "" || strings.ContainsAny(name, "= \x00") {
		return errors.New("is not a variable's name; write NAME: value")
	}
	return nil
}

func checkHeader(name string) error {
	if name == "" || strings.Trim(name, wordCharacters+"-.") != "" {
		return errors.New("is not a header's name; write Name: value")
	}
	return nil
}

// secrets is a table whose values are never printed, unless they only say which
// variable to read.
func secrets(field *map[string]string, example string, checkName func(string) error) setting {
	return table{
		example: example,
		names:   func() []string { return slices.Sorted(maps.Keys(*field)) },
		entry:   func(name string) setting { return secret{field, name, checkName} },
	}
}

type secret struct {
	table     *map[string]string
	name      string
	checkName func(string) error
}

func (s secret) read(p location) {
	if err := s.checkName(s.name); err != nil {
		p.report(err)
	} else if p.value.Kind != yaml.ScalarNode || isNull(p.value) {
		p.report(errors.New(`needs a value; write it like "${NAME}", in quotes, to take it from a variable`))
	}
	if *s.table == nil {
		*s.table = map[string]string{}
	}
	(*s.table)[s.name] = p.value.Value
}

func (s secret) write() *yaml.Node {
	value := (*s.table)[s.name]
	if isReference(strings.TrimPrefix(value, "Bearer ")) {
		return text(value)
	}
	return text(redacted)
}

// command is a program and its arguments.
type command struct{ field *[]string }

func (c command) read(p location) {
	*c.field = []string{}
	for _, item := range items(p.value) {
		if item.Kind != yaml.ScalarNode {
			p.report(errors.New("each word must be plain text; put quotes around any with a colon or a brace"))
		}
		*c.field = append(*c.field, item.Value)
	}
	if len(*c.field) == 0 || (*c.field)[0] == "" || p.value.Kind == yaml.ScalarNode && strings.Contains(p.value.Value, " ") {
		p.report(errors.New("needs a list of words, like [npx, -y, some-server], since no shell reads it"))
	}
}

// write shows the words that name the server, option names and ${NAME}
// references. It redacts every other word, since any could be a key.
func (c command) write() *yaml.Node {
	if len(*c.field) == 0 {
		return nil
	}
	words, option := slices.Clone(*c.field), regexp.MustCompile(`^(?:-[a-zA-Z]|--[a-z-]{0,30})$`)
	for i := mcp.NamingWords(words); i < len(words); i++ {
		if !isReference(words[i]) && !option.MatchString(words[i]) {
			words[i] = redacted
		}
	}
	return textList(words)
}

// patterns is a list of regular expressions, in which case does not count.
type patterns struct{ field *[]*regexp.Regexp }

const anyCase = "(?i)"

func (s patterns) read(p location) {
	*s.field = []*regexp.Regexp{}
	for _, item := range items(p.value) {
		p.value = item
		pattern, err := regexp.Compile(anyCase + p.text())
		switch {
		case p.text() == "":
			p.report(errors.New("needs patterns; write them like ['slow down', 'code 42\\d'], or [] for none"))
		case err != nil:
			p.report(fmt.Errorf("is not a regular expression: %s", strings.Replace(strings.TrimPrefix(err.Error(), "error parsing regexp: "), anyCase, "", 1)))
		default:
			*s.field = append(*s.field, pattern)
		}
	}
}

func (s patterns) write() *yaml.Node {
	if *s.field == nil {
		return nil
	}
	var sources []string
	for _, pattern := range *s.field {
		sources = append(sources, strings.TrimPrefix(pattern.String(), anyCase))
	}
	return textList(sources)
}
