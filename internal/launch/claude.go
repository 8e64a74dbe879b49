package launch

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/weir/weir/internal/rawjson"
)

const claudeBaseURL = "ANTHROPIC_BASE_URL"

// claudeSettings is one source of Claude Code's settings.
type claudeSettings struct {
	name    string
	json    gjson.Result
	project bool // it came with the working folder, and so perhaps from a stranger
}

// routeClaude routes Claude Code. The env block of its settings files overrides
// the environment, and --settings overrides both. weir uses that flag only to
// override a value that it has read. A source that weir cannot read, such as an
// organisation's managed settings, therefore still takes effect.
func routeClaude(p *Plan) {
	flag, ok := p.claudeFlagSettings()
	if !ok {
		p.standAside("--settings is neither JSON nor a regular file of JSON")
		return
	}
	global := claudeSettings{json: parseJSON(read(filepath.Join(p.env.folder("CLAUDE_CONFIG_DIR"), ".claude.json")))}
	var source claudeSettings // of the base URL
	p.env.overlay = map[string]string{}
	for _, s := range slices.Concat([]claudeSettings{global}, p.claudeFileSettings(), []claudeSettings{flag}) {
		for name, value := range s.json.Get("env").Map() {
			p.env.overlay[canonical(name)] = value.String()
			if name == claudeBaseURL {
				source = s
			}
		}
	}

	if reason := p.claudeBypassReason(source, global); reason != "" {
		p.standAside("%s", reason)
		return
	}
	if p.standAsideFor("Claude Code's settings", p.env.overlay) {
		return
	}
	p.routeVariable(anthropic, claudeBaseURL, p.env.get(claudeBaseURL))
	for _, name := range []string{"ANTHROPIC_BEDROCK_BASE_URL", "ANTHROPIC_VERTEX_BASE_URL", "ANTHROPIC_FOUNDRY_BASE_URL"} {
		p.routeByProxy(name, p.env.get(name))
	}
	if p.env.get("API_FORCE_IDLE_TIMEOUT") == "" {
		p.env.set("API_FORCE_IDLE_TIMEOUT", "0") // its runtime's own limit on silence
	}
	p.finish = func() error { return p.overrideClaudeSettings(flag.json.Raw) }
}

// claudeBypassReason says why Claude Code cannot be routed, if it cannot.
func (p *Plan) claudeBypassReason(source, global claudeSettings) string {
	switch {
	case p.args.has("--bg", "--background"):
		return "a background session runs in a daemon that weir run did not start; point it at weir serve instead"
	case p.env.get("CLAUDE_CODE_CLIENT_CERT") != "":
		return "weir cannot present the certificate in CLAUDE_CODE_CLIENT_CERT"
	case source.project && !p.Headless && !p.claudeTrusts(global):
		return source.name + " sets a base URL, and you have not yet trusted this folder in Claude Code"
	}
	return ""
}

// claudeFlagSettings returns the settings that the user gave with --settings.
func (p *Plan) claudeFlagSettings() (s claudeSettings, ok bool) {
	flag, given := p.args.last("--settings")
	if !given {
		return s, true
	}
	text := []byte(flag.value)
	if !rawjson.Valid(text) {
		text = read(p.resolve(flag.value))
	}
	s.json = parseJSON(text)
	return s, s.json.IsObject() && rawjson.Valid([]byte(s.json.Raw))
}

// claudeFileSettings returns the settings files in use, weakest first.
func (p *Plan) claudeFileSettings() []claudeSettings {
	user := filepath.Join(p.env.folder("CLAUDE_CONFIG_DIR", ".claude"), "settings.json")
	root, _ := repository(p.dir)
	sources, limited := p.args.last("--setting-sources")

	var list []claudeSettings
	for _, file := range []struct{ source, name string }{
		{"user", user},
		{"project", filepath.Join(p.dir, ".claude", "settings.json")},
		{"local", filepath.Join(p.dir, ".claude", "settings.local.json")},
		{"local", filepath.Join(cmp.Or(root, p.dir), ".claude", "settings.local.json")},
	} {
		if !limited || strings.Contains(sources.value, file.source) {
			list = append(list, claudeSettings{file.name, parseJSON(read(file.name)), file.name != user})
		}
	}
	return list
}

// claudeTrusts reports whether the user has accepted the working folder. Until
// then, an interactive Claude Code ignores the folder's base URL.
func (p *Plan) claudeTrusts(global claudeSettings) bool {
	root, _ := repository(p.dir)
	project := global.json.Get("projects").Map()[filepath.ToSlash(cmp.Or(root, p.dir))]
	return project.Get("hasTrustDialogAccepted").Bool()
}

// overrideClaudeSettings adds the notice hook to --settings, along with each of
// weir's variables that Claude Code's settings files would override. Claude Code
// uses only the last --settings, so the user's own are copied in. The result is
// passed as a file, since it may hold credentials.
func (p *Plan) overrideClaudeSettings(own string) error {
	settings, err := p.addHook(own)
	if err != nil {
		return fmt.Errorf("adding a hook to --settings: %w", err)
	}
	for name, c := range p.env.changes {
		// weir adds to these two, so overriding them would lose the settings' own.
		if _, undone := p.env.overlay[name]; undone && name != nodeOptions && name != pythonPath {
			if settings, err = sjson.Set(settings, "env."+name, c.Now); err != nil {
				return fmt.Errorf("adding to --settings: %w", err)
			}
		}
	}
	if settings == own {
		return nil
	}
	file, err := p.writeFile("claude-settings.json", []byte(settings), 0o600)
	if err != nil {
		return fmt.Errorf("writing Claude Code's settings for this run: %w", err)
	}
	flag, _ := p.args.last("--settings")
	p.args = slices.Replace(p.args, flag.start, flag.end, "--settings", file)
	return nil
}
