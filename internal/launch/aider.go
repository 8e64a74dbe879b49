package launch

import (
	"cmp"
	"path/filepath"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/weir/weir/internal/gateway"
)

// routeAider routes aider. It reads the SDKs' variables, through LiteLLM, and
// has a setting of its own for OpenAI's base URL.
func routeAider(p *Plan) {
	if routeSDKs(p); p.reach == nobody {
		return
	}
	const setting = "AIDER_OPENAI_API_BASE" // beats its files, and yields to its flag
	flag, _ := p.args.last("--openai-api-base")
	own := cmp.Or(flag.value, p.env.get(setting), p.aiderConfiguredURL())
	if own == "" || p.env.get("OPENAI_BASE_URL") != "" { // LiteLLM puts that variable first
		return
	}
	if path, rewrite := p.route(openAI, own); rewrite {
		p.args = slices.Delete(p.args, flag.start, flag.end)
		p.steps = append(p.steps, func(g gateway.Address) error {
			p.env.set(setting, g.Base()+path)
			return nil
		})
	}
}

// aiderConfiguredURL returns the base URL in aider's configuration files.
func (p *Plan) aiderConfiguredURL() string {
	var files []string
	if flag, ok := p.args.last("-c", "--config"); ok {
		files = append(files, p.resolve(flag.value))
	}
	root, _ := repository(p.dir)
	for _, dir := range []string{p.dir, cmp.Or(root, p.dir), p.env.home()} {
		files = append(files, filepath.Join(dir, ".aider.conf.yml"))
	}
	for _, file := range files {
		var config struct {
			URL string `yaml:"openai-api-base"`
		}
		if yaml.Unmarshal(read(file), &config) == nil && config.URL != "" {
			return config.URL
		}
	}
	return ""
}
