package launch

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/weir/weir/internal/gateway"
	"github.com/weir/weir/weirhttp"
)

// codexConfig is the part of Codex's configuration that says where calls go.
type codexConfig struct {
	provider string
	baseURL  string            // of the built-in provider, openai
	custom   map[string]string // base URLs, by provider
}

// routeCodex routes Codex. It ignores OPENAI_BASE_URL, and takes base URLs from its
// configuration, which -c options override.
func routeCodex(p *Plan) {
	layers := p.codexLayers()
	p.steps = append(p.steps, func(gateway.Address) error {
		p.passOnToCodexServers(layers)
		return nil
	})
	// This file overrides the environment, even where the two agree.
	file := filepath.Join(p.codexHome(), ".env")
	dotenv := readDotenv(file)
	for _, name := range networkVariables() {
		if dotenv[name] != "" {
			p.standAside("%s is set in %s; move it to your environment and weir will use it", name, file)
			return
		}
	}

	p.finish = p.keepCodexInProcess

	c, err := readCodexConfig(layers)
	provider := cmp.Or(c.provider, "openai")
	switch {
	case err != nil: // Codex will say what is wrong with it
	case p.args.has("--oss"):
		p.bypass("Codex's local provider", "--oss has no base URL that weir can rewrite; define the provider with a base_url instead")
	case provider == "openai":
		p.routeCodexBuiltin(c.baseURL)
	case strings.Contains(provider, "."): // -c cannot name it
		p.routeByProxy(provider, c.custom[provider])
	default:
		if path, rewrite := p.route(service{provider, weirhttp.OpenAI}, c.custom[provider]); rewrite {
			p.steps = append(p.steps, func(g gateway.Address) error {
				p.pointCodexProvider(provider, g, path)
				return nil
			})
		}
	}
}

// keepCodexInProcess stops an interactive Codex from leaving its calls to a background
// server, which all its sessions share and which has the environment of whichever came
// first. Any -c option has that effect, and unlike --no-daemon works in every version.
func (p *Plan) keepCodexInProcess() error {
	if !p.Headless && !p.args.has("--remote") && len(p.args.options("-c", "--config")) == 0 {
		p.overrideCodex("shell_environment_policy.set.WEIR_ACTIVE=yes")
	}
	return nil
}

func (p *Plan) codexHome() string { return p.env.folder("CODEX_HOME", ".codex") }

func (p *Plan) routeCodexBuiltin(own string) {
	path, rewrite := p.route(openAI, own)
	if !rewrite {
		return
	}
	p.steps = append(p.steps, func(g gateway.Address) error {
		if g.Token == "" {
			p.overrideCodex("openai_base_url=" + g.URL + path)
			return nil
		}
		// Codex's built-in provider cannot send the token in a header, so weir defines a
		// copy that can. Codex lists that provider's sessions separately, which is why
		// the copy is used only when there is a token.
		p.overrideCodex("model_provider=weir", "model_providers.weir.name=OpenAI", "model_providers.weir.requires_openai_auth=true")
		p.pointCodexProvider("weir", g, path)
		return nil
	})
}

func (p *Plan) pointCodexProvider(provider string, g gateway.Address, path string) {
	table := "model_providers." + provider
	p.overrideCodex(table + ".base_url=" + g.URL + path)
	if g.Token != "" {
		p.env.set("WEIR_TOKEN", g.Token)
		p.overrideCodex(table + ".env_http_headers.Weir-Token=WEIR_TOKEN")
	}
}

// overrideCodex adds -c options after the user's own, since the last one wins.
// Values go unquoted, which Codex accepts and a .cmd script cannot mangle.
func (p *Plan) overrideCodex(settings ...string) {
	for _, setting := range settings {
		last, _ := p.args.last("-c", "--config")
		p.args = slices.Insert(p.args, last.end, "-c", setting)
	}
}

// codexLayers returns Codex's configuration, weakest first. A project's own file
// is left out: Codex does not let it choose a provider.
func (p *Plan) codexLayers() [][]byte {
	layers := [][]byte{read("/etc/codex/config.toml")}
	home := p.codexHome()
	if !p.args.has("--ignore-user-config") {
		layers = append(layers, read(filepath.Join(home, "config.toml")))
	}
	if profile, ok := p.args.last("-p", "--profile"); ok {
		layers = append(layers, read(filepath.Join(home, profile.value+".config.toml")))
	}
	for _, o := range p.args.options("-c", "--config") {
		layers = append(layers, codexOptionAsTOML(o.value))
	}
	return layers
}

func readCodexConfig(layers [][]byte) (codexConfig, error) {
	c := codexConfig{custom: map[string]string{}}
	for _, text := range layers {
		var layer struct {
			Provider  string `toml:"model_provider"`
			BaseURL   string `toml:"openai_base_url"`
			Providers map[string]struct {
				BaseURL string `toml:"base_url"`
			} `toml:"model_providers"`
		}
		if err := toml.Unmarshal(text, &layer); err != nil {
			return c, err
		}
		c.provider, c.baseURL = cmp.Or(layer.Provider, c.provider), cmp.Or(layer.BaseURL, c.baseURL)
		for name, provider := range layer.Providers {
			c.custom[name] = cmp.Or(provider.BaseURL, c.custom[name])
		}
	}
	return c, nil
}

// codexOptionAsTOML turns a -c option into a line of TOML. As in Codex, every
// dot divides the key, and a value that is not TOML is a string.
func codexOptionAsTOML(option string) []byte {
	key, value, _ := strings.Cut(option, "=")
	key = strings.ReplaceAll(strconv.Quote(strings.TrimSpace(key)), ".", `"."`)
	if toml.Unmarshal([]byte("v="+value), new(struct{})) != nil {
		value = strconv.Quote(strings.Trim(strings.TrimSpace(value), `"'`))
	}
	return []byte(key + "=" + value)
}

// codexServer is an MCP server in Codex's configuration.
type codexServer struct {
	Command string `toml:"command"`
	// Inherited names the variables that it gets beyond a few basic ones.
	Inherited []string `toml:"env_vars"`
}

// passOnToCodexServers makes Codex pass the variables of PassOn to each MCP
// server whose command is weir. By default Codex gives a server only a few basic
// variables. Only the names go on the command line, since the state's URL may
// hold a password.
//
// Servers in a project's configuration are left out: Codex ignores them if the
// project is not trusted, and would then reject an option that names one.
func (p *Plan) passOnToCodexServers(layers [][]byte) {
	servers := map[string]codexServer{}
	for _, text := range layers {
		var layer struct {
			Servers map[string]codexServer `toml:"mcp_servers"`
		}
		if toml.Unmarshal(text, &layer) != nil {
			return // a list that was not understood must not be replaced
		}
		for name, s := range layer.Servers {
			if s.Command == "" {
				s.Command = servers[name].Command
			}
			if s.Inherited == nil {
				s.Inherited = servers[name].Inherited
			}
			servers[name] = s
		}
	}
	for _, name := range slices.Sorted(maps.Keys(servers)) {
		if s := servers[name]; programName(s.Command) == "weir" && len(p.passed) > 0 && !strings.Contains(name, ".") {
			p.overrideCodex("mcp_servers." + name + ".env_vars=['" + strings.Join(slices.Concat(s.Inherited, p.passed), "','") + "']")
		}
	}
}
