package launch

import (
	"cmp"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/weirhttp"
)

// codeAssist is where Gemini CLI sends the calls of a Google login.
var codeAssist = service{name: "codeassist", api: weirhttp.Gemini, url: "https://cloudcode-pa.googleapis.com"}

// routeGemini routes Gemini CLI, for an API key and for a Google login.
func routeGemini(p *Plan) {
	if p.geminiUsesContainer(p.geminiSettings().Get("tools.sandbox").String()) {
		p.bypass("gemini", "Gemini CLI's sandbox is a container, which cannot reach this machine's loopback")
		return
	}

	// Its .env file fills in the variables that are not set.
	file, fromProject := geminiDotenv(p.dir, p.geminiHome())
	dotenv := readDotenv(file)
	lookup := func(name string) string { return cmp.Or(p.env.get(name), dotenv[name]) }
	if p.bypassForProxy("gemini", file, lookup) {
		return
	}

	for _, f := range []family{geminiSDKs, {codeAssist, []string{"CODE_ASSIST_ENDPOINT"}}} {
		name := f.variables[0]
		if own := lookup(name); fromProject && own != p.env.get(name) {
			// Whether Gemini CLI obeys the file depends on its trust in the folder.
			p.bypassForDotenv(f.service, file, name)
		} else {
			p.routeVariable(f.service, name, own)
		}
	}
	if p.Headless || p.piped {
		p.keepGeminiSignIn(lookup)
	}
}

func (p *Plan) geminiHome() string { return p.env.folder("GEMINI_CLI_HOME") }

func (p *Plan) geminiSettings() gjson.Result {
	return parseJSON(read(filepath.Join(p.geminiHome(), ".gemini", "settings.json")))
}

// keepGeminiSignIn undoes a side effect of setting the base URL. A headless
// Gemini CLI with no saved sign-in method picks one from the environment. A base
// URL there makes it pick a method that it then rejects, so weir names the
// method that it would have picked otherwise.
func (p *Plan) keepGeminiSignIn(lookup func(string) string) {
	const override = "GEMINI_CLI_AUTH_OVERRIDE"
	saved := cmp.Or(p.geminiSettings().Get("security.auth.selectedType").String(), lookup(override))
	if auth := geminiAuth(lookup); auth != "" && saved == "" {
		p.env.set(override, auth)
	}
}

// geminiAuth returns the sign-in method that Gemini CLI would pick if no base
// URL were set, or "" if a base URL does not change its choice.
func geminiAuth(lookup func(string) string) string {
	switch {
	case lookup("GOOGLE_GENAI_USE_GCA") == "true", lookup("GOOGLE_GENAI_USE_VERTEXAI") == "true":
		return "" // these take precedence over a base URL
	case lookup("GEMINI_API_KEY") == "" && (lookup("CLOUD_SHELL") == "true" || lookup("GEMINI_CLI_USE_COMPUTE_ADC") == "true"):
		return "compute-default-credentials"
	}
	return "gemini-api-key" // if the key is missing, Gemini CLI then says so
}

// geminiDotenv returns the one .env file that Gemini CLI loads.
func geminiDotenv(dir, home string) (file string, fromProject bool) {
	for _, dir := range append(upward(dir), home) {
		for _, file := range []string{filepath.Join(dir, ".gemini", ".env"), filepath.Join(dir, ".env")} {
			if isFile(file) {
				return file, dir != home
			}
		}
	}
	return "", false
}

func (p *Plan) geminiUsesContainer(setting string) bool {
	if p.args.has("-s", "--sandbox") && !slices.Contains(p.args, "--sandbox=false") {
		setting = "true"
	}
	switch cmp.Or(p.env.get("GEMINI_SANDBOX"), setting) {
	case "docker", "podman", "runsc", "lxc":
		return true
	case "true", "1":
		return runtime.GOOS != "darwin" // whose own sandbox shares the network
	}
	return false
}
