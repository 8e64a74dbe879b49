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

// opencodeService returns the service behind one of opencode's providers, given the
// package that its configuration names. Its API is empty if weir does not know it.
func opencodeService(id, npm string) service {
	switch cmp.Or(npm, "@ai-sdk/"+id) {
	case "@ai-sdk/openai", "@ai-sdk/openai-compatible", "@ai-sdk/openrouter", "@ai-sdk/groq":
		return service{id, weirhttp.OpenAI}
	case "@ai-sdk/anthropic":
		return service{id, weirhttp.Anthropic}
	case "@ai-sdk/google":
		if id == "google" {
			return gemini
		}
		return service{id, weirhttp.Gemini}
	}
	return service{name: id}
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

// routeOpencode routes the providers to which the user has given base URLs. It
// rewrites those by adding to the user's own OPENCODE_CONFIG_CONTENT.
func routeOpencode(p *Plan) {
	config := p.readOpencodeConfig()
	for _, f := range []family{openAISDKs, anthropicSDKs} {
		if name := f.variables[0]; config.baseURL(f.name) == "" {
			p.routeVariable(f.service, name, p.env.get(name))
		}
	}

	content := cmp.Or(parseJSON([]byte(p.env.get(opencodeContent))).Raw, "{}")
	for _, id := range config.providers() {
		key := "provider." + gjson.Escape(id)
		for _, name := range []string{"headerTimeout", "chunkTimeout"} {
			p.lowerClientTimeout(time.Duration(config.get(key+".options."+name).Int()) * time.Millisecond)
		}
		s, own := opencodeService(id, config.get(key+".npm").String()), config.baseURL(id)
		perModel := slices.ContainsFunc(config, func(layer gjson.Result) bool {
			return len(layer.Get(key+".models.@values.#.provider").Array()) > 0
		})
		switch {
		case strings.Contains(own, "{"):
			p.bypass(id, "its base URL depends on a file; name its host with --protect")
		case s.api == "" || perModel || !rawjson.Valid([]byte(content)):
			p.routeByProxy(id, own)
		default:
			if path, rewrite := p.route(s, own); rewrite {
				p.steps = append(p.steps, func(g gateway.Address) (err error) {
					if content, err = sjson.Set(content, key+".options.baseURL", g.Base()+path); err != nil {
						return fmt.Errorf("adding to %s: %w", opencodeContent, err)
					}
					p.env.set(opencodeContent, content)
					return nil
				})
			}
		}
	}
}

// providers returns the ids of the providers that c names, in order.
func (c opencodeConfig) providers() (ids []string) {
	for _, layer := range c {
		ids = slices.AppendSeq(ids, maps.Keys(layer.Get("provider").Map()))
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// baseURL returns the base URL that c gives a provider, or "".
func (c opencodeConfig) baseURL(id string) string {
	key := "provider." + gjson.Escape(id)
	return cmp.Or(c.get(key+".options.baseURL").String(), c.get(key+".api").String())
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
