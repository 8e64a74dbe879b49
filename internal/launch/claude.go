package launch

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/weir/weir/internal/gateway"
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
		p.bypass("anthropic", "--settings is neither JSON nor a regular file of JSON")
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
		p.bypass("anthropic", "%s", reason)
		return
	}
	if p.bypassForProxy("anthropic", "Claude Code's settings", p.env.get) {
		return
	}
	p.routeVariable(anthropic, claudeBaseURL, p.env.get(claudeBaseURL))
	if len(p.Upstreams) > 0 && p.env.get("API_FORCE_IDLE_TIMEOUT") == "" {
		p.env.set("API_FORCE_IDLE_TIMEOUT", "0") // its runtime's own limit on silence
	}
	p.steps = append(p.steps, func(gateway.Address) error { return p.overrideClaudeSettings(flag.json.Raw) })
}

// claudeBypassReason says why Claude Code cannot be routed, if it cannot.
func (p *Plan) claudeBypassReason(source, global claudeSettings) string {
	switch {
	case p.args.has("--bg", "--background"):
		return "a background session outlives weir run; point it at weir serve instead"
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
		if _, undone := p.env.overlay[name]; undone {
			if settings, err = sjson.Set(settings, "env."+name, c.Now); err != nil {
				return fmt.Errorf("adding to --settings: %w", err)
			}
		}
	}
	if settings == own {
		return nil
	}
	file, err := os.CreateTemp("", "weir-claude-*.json")
	if err == nil {
		p.scratch = append(p.scratch, file.Name())
		_, err = file.WriteString(settings)
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		return fmt.Errorf("writing Claude Code's settings for this run: %w", err)
	}
	flag, _ := p.args.last("--settings")
	p.args = slices.Replace(p.args, flag.start, flag.end, "--settings", file.Name())
	return nil
}
