package drill

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/weir/weir/internal/launch"
	"github.com/weir/weir/weirhttp"
	"github.com/weir/weir/weirtest"
)

// A stage is a listening provider, and a scratch configuration and state that
// keep weir apart from the user's own and from every real provider.
type stage struct {
	*weirtest.Provider
	dir    string
	state  string
	backup *weirtest.Provider // nil unless the scenario has a fallback
}

// backupTier is the name of the model on the backup provider.
const backupTier = "backup/spare"

// newStage returns the stage of sc, whose provider c describes. An empty state
// means one of the stage's own.
func newStage(sc Scenario, c weirtest.Config, state string) (*stage, error) {
	dir, err := os.MkdirTemp("", "weir-drill-")
	if err != nil {
		return nil, err
	}
	s := &stage{Provider: weirtest.New(c), dir: dir, state: cmp.Or(state, filepath.Join(dir, "state"))}
	if err = s.Listen(); err == nil && sc.fallback {
		c.Faults = nil
		s.backup = weirtest.New(c)
		err = s.backup.Listen()
	}
	if err == nil {
		err = os.WriteFile(s.configPath(), []byte(s.config()), 0o600)
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *stage) close() {
	s.Close()
	if s.backup != nil {
		s.backup.Close()
	}
	os.RemoveAll(s.dir)
}

func (s *stage) configPath() string { return filepath.Join(s.dir, "weir.yaml") }

// upstreams are the built-in ones, and those that `weir run` adds for
// subscription logins, all moved to the provider.
func (s *stage) upstreams() []weirhttp.Upstream {
	list := []weirhttp.Upstream{{Name: "chatgpt", API: weirhttp.OpenAI}, {Name: "codeassist", API: weirhttp.Gemini}}
	for _, b := range weirhttp.Builtins() {
		list = append(list, weirhttp.Upstream{Name: b.Name, API: b.API})
	}
	for i, u := range list {
		list[i].URL = s.URL() + "/" + u.Name
	}
	return list
}

// config says where the upstreams are, and leaves all else to weir's defaults.
func (s *stage) config() string {
	var yaml strings.Builder
	yaml.WriteString("upstreams:\n")
	for _, u := range s.upstreams() {
		fmt.Fprintf(&yaml, "  %s: {url: %q, api: %s}\n", u.Name, u.URL, u.API)
	}
	if s.backup != nil {
		fmt.Fprintf(&yaml, "  backup: {url: %q, api: anthropic}\nfallbacks: {'*': [%s]}\n", s.backup.URL(), backupTier)
	}
	return yaml.String()
}

// env holds the variables that point weir and the SDKs at the stage.
func (s *stage) env() []string {
	env := []string{"WEIR_CONFIG=" + s.configPath(), "WEIR_STATE=" + s.state}
	for _, v := range launch.Variables(s.URL()) {
		if !isWeirs(v.Name) { // the provider is not a gateway
			env = append(env, v.Name+"="+v.Value)
		}
	}
	return env
}

// fellBack returns how many calls the backup served, or nil if there is none.
func (s *stage) fellBack() *int {
	if s.backup == nil {
		return nil
	}
	return new(s.backup.Stats().Served)
}

func isWeirs(variable string) bool { return strings.HasPrefix(variable, "WEIR_") }
