package launch

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/weir/weir/weirhttp"
)

var (
	openAI    = service{name: "openai", api: weirhttp.OpenAI, version: "/v1"}
	anthropic = service{name: "anthropic", api: weirhttp.Anthropic}
	gemini    = service{name: "gemini", api: weirhttp.Gemini}
)

// family is the variables in which libraries look for one service's base URL.
type family struct {
	service
	variables []string
}

var (
	openAISDKs    = family{openAI, []string{"OPENAI_BASE_URL", "OPENAI_API_BASE"}}
	anthropicSDKs = family{anthropic, []string{"ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE", "ANTHROPIC_API_URL"}}
	geminiSDKs    = family{gemini, []string{"GOOGLE_GEMINI_BASE_URL"}}
)

func sdkFamilies() []family { return []family{openAISDKs, anthropicSDKs, geminiSDKs} }

// Variable is an environment variable.
type Variable struct{ Name, Value string }

// Variables returns the variables that point the official SDKs, LiteLLM and
// LangChain at the gateway at base, which includes its token if it has one.
func Variables(base string) []Variable {
	var list []Variable
	for _, f := range sdkFamilies() {
		for _, name := range f.variables {
			list = append(list, Variable{name, base + "/" + f.name + f.version})
		}
	}
	return append(list, Variable{gatewayVariable, base})
}

// routeSDKs is the route of a program that has no profile.
func routeSDKs(p *Plan) {
	for _, f := range sdkFamilies() {
		p.routeFamily(f, f.variables...)
	}
	if p.env.get("GEMINI_API_KEY") != "" {
		p.keepGeminiSignIn(p.env.get) // it may be a script that runs Gemini CLI
	}
}

// routeFamily routes each of f's variables that the user has set, to its own
// URL. The rest stay unset, since libraries differ in which they prefer. If
// the user has set none, those in unset are pointed at the usual upstream.
func (p *Plan) routeFamily(f family, unset ...string) {
	names := slices.DeleteFunc(slices.Clone(f.variables), func(name string) bool { return p.env.get(name) == "" })
	if len(names) == 0 {
		// A program that loads a .env file takes its key from there, but would
		// keep weir's variable in place of the base URL that the key is for.
		if file, name := p.dotenvSetting(f.variables); file != "" {
			p.bypassForDotenv(f.service, file, name)
			return
		}
		names = unset
	}
	for _, name := range names {
		p.routeVariable(f.service, name, p.env.get(name))
	}
}

func (p *Plan) bypassForDotenv(s service, file, variable string) {
	p.bypass(s.name, "%s sets %s; export that variable and weir will follow it", file, variable)
}

// dotenvSetting returns the nearest .env file that sets one of these variables,
// and the variable.
func (p *Plan) dotenvSetting(variables []string) (file, name string) {
	for _, dir := range upward(p.dir) {
		file := filepath.Join(dir, ".env")
		values := readDotenv(file)
		for _, name := range variables {
			if values[name] != "" {
				return file, name
			}
		}
	}
	return "", ""
}

// BaseURLs returns a function that looks up the base URL that env gives the SDKs
// of a built-in upstream. The function returns "" if there is none, or if the
// URL leads to a weir gateway. A loopback URL whose path ends in the upstream's
// name is assumed to be a gateway's.
func BaseURLs(env []string) func(upstream string) string {
	e := newEnvironment(env)
	return func(upstream string) string {
		for _, f := range sdkFamilies() {
			for _, name := range f.variables {
				own := strings.TrimRight(strings.TrimSpace(e.get(name)), "/")
				isLocal := strings.HasPrefix(own, "http://127.0.0.1:") || strings.HasPrefix(own, "http://localhost:")
				if f.name == upstream && own != "" && !e.isGateway(own) && (!isLocal || !strings.HasSuffix(own, "/"+f.name+f.version)) {
					return own
				}
			}
		}
		return ""
	}
}
