package drill

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/weir/weir/internal/launch"
	"github.com/weir/weir/weirhttp"
	"github.com/weir/weir/weirtest"
)

// A sandbox is a simulated provider, with a temporary configuration file and
// state that point weir at it. A drill therefore touches neither the user's own
// settings and state nor any real provider.
type sandbox struct {
	*weirtest.Provider
	dir    string
	state  string
	backup *weirtest.Provider // nil unless the scenario has a fallback
}

// backupTier is the name of the model on the backup provider.
const backupTier = "backup/spare"

// newSandbox starts a sandbox for sc, with the provider that c describes. If
// state is empty, weir's state is kept in the sandbox's temporary folder.
func newSandbox(sc Scenario, c weirtest.Config, state string) (*sandbox, error) {
	dir, err := os.MkdirTemp("", "weir-drill-")
	if err != nil {
		return nil, err
	}
	s := &sandbox{Provider: weirtest.New(c), dir: dir, state: cmp.Or(state, filepath.Join(dir, "state"))}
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

func (s *sandbox) close() {
	s.Close()
	if s.backup != nil {
		s.backup.Close()
	}
	os.RemoveAll(s.dir)
}

func (s *sandbox) configPath() string { return filepath.Join(s.dir, "weir.yaml") }

// upstreams are the built-in ones, all moved to the provider.
func (s *sandbox) upstreams() []weirhttp.Upstream {
	var list []weirhttp.Upstream
	for _, b := range weirhttp.Builtins() {
		list = append(list, weirhttp.Upstream{Name: b.Name, API: b.API})
	}
	for i, u := range list {
		list[i].URL = s.URL() + "/" + u.Name
	}
	return list
}

// config says where the upstreams are, and leaves all else to weir's defaults.
func (s *sandbox) config() string {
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

// env holds the variables that point weir and the SDKs at the sandbox.
func (s *sandbox) env() []string {
	env := []string{"WEIR_CONFIG=" + s.configPath(), "WEIR_STATE=" + s.state}
	for _, v := range launch.Variables(s.URL()) {
		if !isWeirVariable(v.Name) { // the provider is not a gateway
			env = append(env, v.Name+"="+v.Value)
		}
	}
	return env
}

// fellBack returns how many calls the backup served, or nil if there is none.
func (s *sandbox) fellBack() *int {
	if s.backup == nil {
		return nil
	}
	return new(s.backup.Stats().Served)
}

func isWeirVariable(variable string) bool { return strings.HasPrefix(variable, "WEIR_") }

// ScratchRedisURL returns rawURL with a random key prefix, which names a new,
// empty state in the same Redis.
func ScratchRedisURL(rawURL string) (string, error) {
	u, err := url.Parse(strings.TrimSpace(rawURL))
	if err != nil {
		return "", errors.New("the Redis URL is malformed") // err would quote its password
	}
	query := u.Query()
	query.Set("prefix", cmp.Or(query.Get("prefix"), "weir")+"-drill-"+rand.Text())
	u.RawQuery = query.Encode()
	return u.String(), nil
}
