package launch

import (
	"cmp"
	"encoding/base64"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/gateway"
	"github.com/weir/weir/weirhttp"
)

// chatGPT is where Codex sends the calls of a ChatGPT login.
var chatGPT = service{name: "chatgpt", api: weirhttp.OpenAI, url: "https://chatgpt.com/backend-api/codex"}

// codexConfig is the part of Codex's configuration that says where calls go.
type codexConfig struct {
	provider string
	baseURL  string            // of the built-in provider, openai
	custom   map[string]string // base URLs, by provider
	accounts string            // the base URL of ChatGPT's account service
}

// routeCodex routes Codex, which ignores OPENAI_BASE_URL, with -c options.
func routeCodex(p *Plan) {
	layers := p.codexLayers()
	p.steps = append(p.steps, func(gateway.Address) error {
		p.passOnToCodexServers(layers)
		return nil
	})
	c, err := readCodexConfig(layers)
	if err != nil {
		p.bypass("Codex's provider", "its configuration is not valid TOML: %v", err)
		return
	}
	provider := cmp.Or(c.provider, "openai")
	file := filepath.Join(p.codexHome(), ".env")
	dotenv := readDotenv(file)
	if p.bypassForProxy(provider, file, func(name string) string { return dotenv[name] }) {
		return
	}
	own := c.custom[provider]
	switch {
	case p.args.has("--oss", "--remote", "--cloud"):
		p.bypass("Codex's provider", "weir does not route --oss, --remote or --cloud")
	case provider == "openai" && c.baseURL == "" && p.codexLoginIsElsewhere(c):
		p.bypass(chatGPT.name, "your workspace may not be served at chatgpt.com; set openai_base_url to where it is")
	case provider == "openai":
		p.routeCodexBuiltin(c.baseURL)
	case own == "" || strings.Contains(provider, "."):
		p.bypass(provider, "it has no base_url that -c can replace")
	default:
		if path, ok := p.route(service{name: provider, api: weirhttp.OpenAI}, own); ok {
			p.steps = append(p.steps, func(g gateway.Address) error {
				p.pointCodexProvider(provider, g, path)
				return nil
			})
		}
	}
}

// codexLoginIsElsewhere reports whether the saved ChatGPT login shows signs of
// a backend of its own, which Codex looks up only when it has no base URL.
func (p *Plan) codexLoginIsElsewhere(c codexConfig) bool {
	token := gjson.GetBytes(read(filepath.Join(p.codexHome(), "auth.json")), "tokens.id_token").String()
	parts := strings.Split(token, ".")
	if len(parts) != 3 {
		return false
	}
	claims, _ := base64.RawURLEncoding.DecodeString(parts[1]) // Codex would refuse a bad one
	government := gjson.GetBytes(claims, gjson.Escape("https://api.openai.com/auth")+".chatgpt_account_is_fedramp").Bool()
	return government || c.accounts != "" && !strings.HasPrefix(c.accounts+"/", "https://chatgpt.com/")
}

func (p *Plan) codexHome() string { return p.env.folder("CODEX_HOME", ".codex") }

func (p *Plan) routeCodexBuiltin(own string) {
	path, ok := p.route(openAI, own)
	if !ok {
		return
	}
	if own == "" {
		// The login may be in a keyring, or be made during the session, so only
		// a call itself tells which kind it is.
		login, _ := p.route(chatGPT, "")
		p.headerRoutes = append(p.headerRoutes, headerRoute{from: path, header: "Chatgpt-Account-Id", to: login})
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
			Accounts  string `toml:"chatgpt_base_url"`
			Providers map[string]struct {
				BaseURL string `toml:"base_url"`
			} `toml:"model_providers"`
		}
		if err := toml.Unmarshal(text, &layer); err != nil {
			return c, err
		}
		c.provider, c.baseURL = cmp.Or(layer.Provider, c.provider), cmp.Or(layer.BaseURL, c.baseURL)
		c.accounts = cmp.Or(layer.Accounts, c.accounts)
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
