package launch

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/weir/weir/internal/gateway"
	"github.com/weir/weir/internal/rawjson"
	"github.com/weir/weir/weirhttp"
)

// opencodeContent holds the strongest layer of opencode's configuration.
const opencodeContent = "OPENCODE_CONFIG_CONTENT"

// opencodeProvider is one of opencode's providers.
type opencodeProvider struct {
	service
	keys        []string // the variables that may hold its key
	urlVariable string   // the one that may hold its base URL
}

func opencodeBuiltins() map[string]opencodeProvider {
	versioned := func(name string, api weirhttp.API, version string) service {
		return service{name: name, api: api, version: version}
	}
	return map[string]opencodeProvider{
		"anthropic":  {versioned("anthropic", weirhttp.Anthropic, "/v1"), []string{"ANTHROPIC_API_KEY"}, "ANTHROPIC_BASE_URL"},
		"openai":     {openAI, []string{"OPENAI_API_KEY"}, "OPENAI_BASE_URL"},
		"google":     {versioned("gemini", weirhttp.Gemini, "/v1beta"), []string{"GOOGLE_GENERATIVE_AI_API_KEY", "GEMINI_API_KEY"}, ""},
		"openrouter": {versioned("openrouter", weirhttp.OpenAI, "/v1"), []string{"OPENROUTER_API_KEY"}, ""},
		"groq":       {versioned("groq", weirhttp.OpenAI, "/v1"), []string{"GROQ_API_KEY"}, ""},
	}
}

// opencodeAPI returns the wire format of the package behind a custom provider.
func opencodeAPI(npm string) weirhttp.API {
	switch npm {
	case "@ai-sdk/openai", "@ai-sdk/openai-compatible":
		return weirhttp.OpenAI
	case "@ai-sdk/anthropic":
		return weirhttp.Anthropic
	case "@ai-sdk/google":
		return weirhttp.Gemini
	}
	return ""
}

// opencodeConfig is the layers of opencode's configuration, strongest first.
type opencodeConfig []gjson.Result

func (c opencodeConfig) get(path string) gjson.Result {
	for _, layer := range c {
		if value := layer.Get(path); value.Exists() {
			return value
		}
	}
	return gjson.Result{}
}

// routeOpencode routes each provider that opencode could use, by adding to the
// user's own OPENCODE_CONFIG_CONTENT.
func routeOpencode(p *Plan) {
	content := cmp.Or(parseJSON([]byte(p.env.get(opencodeContent))).Raw, "{}")
	logins := parseJSON(read(filepath.Join(p.env.folder("XDG_DATA_HOME", ".local", "share"), "opencode", "auth.json"))).Map()
	if !rawjson.Valid([]byte(content)) {
		p.bypass("opencode's providers", "%s is not valid JSON", opencodeContent)
		return
	}
	for _, login := range logins {
		if login.Get("type").String() == "wellknown" {
			p.bypass("opencode's providers", "your organisation's server configures them")
			return
		}
	}

	config := p.readOpencodeConfig()
	providers := p.opencodeProviders(config, logins)
	for _, id := range slices.Sorted(maps.Keys(providers)) {
		key := "provider." + gjson.Escape(id)
		path, ok := p.routeOpencodeProvider(id, providers[id], config, logins[id])
		if !ok {
			continue
		}
		raise := p.opencodeTimeouts(config, key)
		p.steps = append(p.steps, func(g gateway.Address) (err error) {
			if content, err = sjson.Set(content, key+".options.baseURL", g.Base()+path); err != nil {
				return fmt.Errorf("adding to %s: %w", opencodeContent, err)
			}
			for _, timeout := range raise {
				content, _ = sjson.Set(content, timeout, raisedTimeout.Milliseconds()) // beside the one just set
			}
			p.env.set(opencodeContent, content)
			return nil
		})
	}
}

// opencodeProviders returns the providers that the user has set up.
func (p *Plan) opencodeProviders(config opencodeConfig, logins map[string]gjson.Result) map[string]opencodeProvider {
	builtins, providers := opencodeBuiltins(), map[string]opencodeProvider{}
	for _, layer := range config {
		for id := range layer.Get("provider").Map() {
			provider, builtin := builtins[id]
			if npm := config.get("provider." + gjson.Escape(id) + ".npm"); npm.Exists() || !builtin {
				provider = opencodeProvider{service: service{name: id, api: opencodeAPI(npm.String())}}
			}
			providers[id] = provider
		}
	}
	// With no model chosen, opencode takes one from the providers that its
	// configuration names, so naming more could change the model.
	recent := filepath.Join(p.env.folder("XDG_STATE_HOME", ".local", "state"), "opencode", "model.json")
	if len(providers) > 0 && !config.get("model").Exists() && !p.args.has("-m", "--model") && !isFile(recent) {
		return providers
	}
	for id, provider := range builtins {
		hasKey := slices.ContainsFunc(provider.keys, func(name string) bool { return p.env.get(name) != "" })
		if _, named := providers[id]; !named && (hasKey || logins[id].Exists()) {
			providers[id] = provider
		}
	}
	return providers
}

func (p *Plan) routeOpencodeProvider(id string, provider opencodeProvider, config opencodeConfig, login gjson.Result) (path string, ok bool) {
	key := "provider." + gjson.Escape(id)
	own := cmp.Or(config.get(key+".options.baseURL").String(), config.get(key+".api").String(), p.env.get(provider.urlVariable))
	if own == "https://api.anthropic.com" {
		own += "/v1" // as its library does for this one URL
	}
	perModel := slices.ContainsFunc(config, func(layer gjson.Result) bool {
		return len(layer.Get(key+".models.@values.#.provider").Array()) > 0
	})
	switch {
	case provider.api == "" || own == "" && provider.version == "":
		p.bypass(id, "weir does not know that provider's address and API")
	case login.Get("type").String() == "oauth":
		p.bypass(id, "opencode itself chooses where that login's calls go")
	case perModel || strings.Contains(own, "{"):
		p.bypass(id, "its base URL depends on a model or a file")
	default:
		return p.route(provider.service, own)
	}
	return "", false
}

// opencodeTimeouts returns the paths of a provider's timeouts that the user has
// not chosen, and lowers ClientTimeout to any that they have.
func (p *Plan) opencodeTimeouts(config opencodeConfig, provider string) (raise []string) {
	for _, name := range []string{"headerTimeout", "chunkTimeout"} {
		path := provider + ".options." + name
		if own := config.get(path); own.Exists() {
			p.lowerClientTimeout(time.Duration(own.Int()) * time.Millisecond)
		} else {
			raise = append(raise, path)
		}
	}
	return raise
}

func (p *Plan) readOpencodeConfig() opencodeConfig {
	variable := regexp.MustCompile(`\{env:[^}]+\}`)
	parse := func(text string) gjson.Result {
		return parseJSON([]byte(variable.ReplaceAllStringFunc(text, func(use string) string {
			return p.env.get(use[len("{env:") : len(use)-1])
		})))
	}
	config := opencodeConfig{parse(p.env.get(opencodeContent))}
	for _, file := range slices.Backward(p.opencodeFiles()) {
		config = append(config, parse(string(read(file))))
	}
	return config
}

// opencodeFiles lists opencode's configuration files, weakest first.
func (p *Plan) opencodeFiles() []string {
	global := filepath.Join(p.env.folder("XDG_CONFIG_HOME", ".config"), "opencode")
	files := []string{filepath.Join(global, "config.json")}
	add := func(dir ...string) {
		files = append(files, filepath.Join(append(dir, "opencode.json")...), filepath.Join(append(dir, "opencode.jsonc")...))
	}
	add(global)
	files = append(files, p.resolve(p.env.get("OPENCODE_CONFIG")))
	project := p.opencodeProject()
	for _, dir := range slices.Backward(project) {
		add(dir)
	}
	for _, dir := range append(project, p.env.home()) {
		add(dir, ".opencode")
	}
	if dir := p.env.get("OPENCODE_CONFIG_DIR"); dir != "" {
		add(p.resolve(dir))
	}
	return files
}

// opencodeProject returns the folders in which opencode looks for a project's
// configuration, nearest first.
func (p *Plan) opencodeProject() []string {
	if off := strings.ToLower(p.env.get("OPENCODE_DISABLE_PROJECT_CONFIG")); off == "true" || off == "1" {
		return nil
	}
	dir := p.dir
	if flag, ok := p.args.last("--dir"); ok {
		dir = p.resolve(flag.value)
	} else if i := slices.IndexFunc(p.args, func(word string) bool { return isFolder(p.resolve(word)) }); i >= 0 && !p.Headless {
		dir = p.resolve(p.args[i])
	}
	dirs := upward(dir)
	if root, ok := repository(dir); ok {
		return dirs[:slices.Index(dirs, root)+1]
	}
	return dirs
}
