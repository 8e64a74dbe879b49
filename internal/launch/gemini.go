package launch

import (
	"cmp"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/weir/weir/weirhttp"
)

// codeAssist is where Gemini CLI sends the calls of a Google login.
var codeAssist = service{name: "codeassist", api: weirhttp.Gemini, url: "https://cloudcode-pa.googleapis.com"}

// routeGemini routes Gemini CLI, for an API key and for a Google login.
func routeGemini(p *Plan) {
	home := p.env.folder("GEMINI_CLI_HOME")
	settings := parseJSON(read(filepath.Join(home, ".gemini", "settings.json")))
	if p.geminiUsesContainer(settings.Get("tools.sandbox").String()) {
		p.standAside("gemini", "Gemini CLI's sandbox is a container, which cannot reach this machine's loopback")
		return
	}

	// Its .env file fills in the variables that are not set.
	file, fromProject := geminiDotenv(p.dir, home)
	dotenv := readDotenv(file)
	lookup := func(name string) string { return cmp.Or(p.env.get(name), dotenv[name]) }

	for _, f := range []family{{gemini, []string{"GOOGLE_GEMINI_BASE_URL"}}, {codeAssist, []string{"CODE_ASSIST_ENDPOINT"}}} {
		name := f.variables[0]
		if own := lookup(name); fromProject && own != p.env.get(name) {
			// Whether Gemini CLI obeys the file depends on its trust in the folder.
			p.standAside(f.name, "%s sets %s; export that variable and weir will follow it", file, name)
		} else {
			p.routeVariable(f.service, name, own)
		}
	}

	// With no saved way to sign in, a run that cannot ask takes one from the
	// environment, and a base URL there makes it take one that it then refuses.
	saved := cmp.Or(settings.Get("security.auth.selectedType").String(), lookup("GEMINI_CLI_AUTH_OVERRIDE"))
	if auth := geminiAuth(lookup); auth != "" && saved == "" && (p.Headless || p.piped) {
		p.env.set("GEMINI_CLI_AUTH_OVERRIDE", auth)
	}
}

// geminiAuth returns the way to sign in that a base URL would displace.
func geminiAuth(lookup func(string) string) string {
	switch {
	case lookup("GOOGLE_GENAI_USE_GCA") == "true", lookup("GOOGLE_GENAI_USE_VERTEXAI") == "true":
		return "" // these come before it
	case lookup("GEMINI_API_KEY") == "" && (lookup("CLOUD_SHELL") == "true" || lookup("GEMINI_CLI_USE_COMPUTE_ADC") == "true"):
		return "compute-default-credentials"
	}
	return "gemini-api-key" // without a key, its complaint is then the right one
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
