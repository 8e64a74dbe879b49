package launch

import (
	"cmp"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/weirhttp"
)

// codeAssist is the API behind a Google login.
var codeAssist = service{"codeassist", weirhttp.Gemini}

// routeGemini routes Gemini CLI, for an API key and for a Google login.
func routeGemini(p *Plan) {
	if p.geminiUsesContainer(p.geminiSettings().Get("tools.sandbox").String()) {
		p.standAside("its sandbox is a container, which cannot reach this machine's loopback")
		return
	}

	// Its .env file fills in the variables that are not set.
	file, fromProject := geminiDotenv(p.dir, p.geminiHome())
	dotenv := readDotenv(file)
	if p.standAsideFor(file, dotenv) {
		return
	}
	for _, f := range []family{geminiSDKs, {codeAssist, "", []string{"CODE_ASSIST_ENDPOINT"}}} {
		name := f.variables[0]
		if own := p.env.get(name); own == "" && fromProject {
			// Whether Gemini CLI obeys the file depends on its trust in the folder.
			p.noteDotenvURL(f.service, file, name, dotenv[name])
		} else {
			p.routeVariable(f.service, name, cmp.Or(own, dotenv[name]))
		}
	}
}

func (p *Plan) geminiHome() string { return p.env.folder("GEMINI_CLI_HOME") }

func (p *Plan) geminiSettings() gjson.Result {
	return parseJSON(read(filepath.Join(p.geminiHome(), ".gemini", "settings.json")))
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
