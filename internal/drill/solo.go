package drill

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/internal/launch"
	"github.com/weir/weir/internal/launch/child"
	"github.com/weir/weir/weirhttp"
	"github.com/weir/weir/weirtest"
)

// A Solo is the result of running the user's own agent in a scenario.
type Solo struct {
	ProviderStats
	Status int `json:"exit_status"`
}

// RunSolo runs a command under `weir run`, on this process's own terminal, with
// made-up keys and the scenario's provider in place of every real one.
//
// The limits are scaled down for a lone agent to meet them, and an outage begins
// at its first call. state is as in a [Trial].
func RunSolo(program string, s Scenario, seed uint64, state string, command []string) (Solo, error) {
	c := s.provider(scale{rate: 1, burst: 1, inFlight: 1, tokens: 2500}, 0)
	c.Latency, c.Seed = weirtest.Range{Min: 200 * time.Millisecond, Max: 600 * time.Millisecond}, seed
	box, err := newSandbox(s, c, state)
	if err != nil {
		return Solo{}, err
	}
	defer box.close()

	env := box.soloEnv(os.Environ())
	if err := box.checkContained(command, env); err != nil {
		return Solo{}, err
	}
	began := time.Now()
	ending, err := child.Run(append([]string{program, "run", "--"}, command...), env)
	if err != nil {
		return Solo{}, err
	}
	return Solo{providerStats(box, s, 0, time.Since(began)), ending.Status}, nil
}

// soloEnv is the user's environment, with the sandbox's settings and made-up keys
// in place of theirs.
func (s *sandbox) soloEnv(user []string) []string {
	own := s.env()
	for _, name := range []string{"CODEX_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY"} {
		own = append(own, name+"="+madeUpKey)
	}
	for _, b := range weirhttp.Builtins() {
		if b.API.IsModel() && b.KeyEnv != "" {
			own = append(own, b.KeyEnv+"="+madeUpKey)
		}
	}
	dropped := []string{"ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN", "GOOGLE_API_KEY"}
	for _, entry := range own {
		dropped = append(dropped, variableName(entry))
	}
	return append(slices.DeleteFunc(slices.Clone(user), func(entry string) bool {
		return isWeirVariable(entry) || slices.Contains(dropped, variableName(entry))
	}), own...)
}

func variableName(entry string) string {
	name, _, _ := strings.Cut(entry, "=")
	return name
}

// checkContained returns an error if the command's own settings would send its
// calls anywhere but the sandbox, since a drill must not spend money.
func (s *sandbox) checkContained(command, env []string) error {
	dir, err := os.Getwd()
	if err != nil {
		return err
	}
	plan := launch.NewPlan(launch.Command{Args: command, Env: env, Dir: dir}, s.upstreams())
	escapes := plan.Notes
	for _, u := range plan.Upstreams {
		if u.URL != "" && !strings.HasPrefix(u.URL, s.URL()+"/") {
			escapes = append(escapes, "its settings give "+u.Name+" a base URL of their own")
		}
	}
	if len(escapes) > 0 {
		return fmt.Errorf("%s could reach a real provider, so it was not run: %s\ntry it without those settings, such as with HOME set to an empty folder",
			plan.Name, strings.Join(escapes, "; "))
	}
	return nil
}

// Write writes the figures as a table.
func (s Solo) Write(w io.Writer) error {
	return writeTable(w, append([]figure{
		{"exit status", func(Result) string { return strconv.Itoa(s.Status) }},
		{"calls served", func(r Result) string { return strconv.Itoa(r.Served) }},
	}, providerFigures()...), []Result{{Name: "with weir", ProviderStats: s.ProviderStats}})
}
