package ready

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/e2e/harness"
)

// pages returns the text of each page of the manual, by its path.
func pages(t *testing.T) map[string]string {
	t.Helper()
	all := map[string]string{}
	for _, pattern := range []string{"*.md", "docs/*.md", "docs/*/*.md"} {
		paths, _ := filepath.Glob(filepath.Join(harness.Path(".."), pattern)) // The patterns are well-formed.
		for _, path := range paths {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			all[path] = string(text)
		}
	}
	return all
}

var fenced = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```")

// examples returns the blocks of a page that are in one language.
func examples(page, language string) (blocks []string) {
	for _, m := range fenced.FindAllStringSubmatch(page, -1) {
		if m[1] == language {
			blocks = append(blocks, m[2])
		}
	}
	return blocks
}

func hasHeading(page, anchor string) bool {
	dropped := regexp.MustCompile(`[^\w -]`)
	for line := range strings.Lines(fenced.ReplaceAllString(page, "")) {
		title := strings.TrimSpace(strings.TrimLeft(line, "#"))
		if line[0] == '#' && strings.ReplaceAll(dropped.ReplaceAllString(strings.ToLower(title), ""), " ", "-") == anchor {
			return true
		}
	}
	return false
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	all, link := pages(t), regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	for path, page := range all {
		for _, m := range link.FindAllStringSubmatch(fenced.ReplaceAllString(page, ""), -1) {
			target := path
			if m[1] != "" {
				target = filepath.Join(filepath.Dir(path), m[1])
			}
			if _, err := os.Stat(target); err != nil || m[2] != "" && !hasHeading(all[target], m[2]) {
				t.Errorf("%s: %s leads nowhere", filepath.Base(path), m[0])
			}
		}
	}
}

func TestReadmeLinksToEveryPage(t *testing.T) {
	all, root := pages(t), harness.Path("..")
	for path := range all {
		name, err := filepath.Rel(root, path)
		harness.Check(t, err)
		if name = filepath.ToSlash(name); strings.HasPrefix(name, "docs/") && !strings.Contains(all[filepath.Join(root, "README.md")], "("+name+")") {
			t.Errorf("the README does not list %s", name)
		}
	}
}

func TestEveryConfigurationLoads(t *testing.T) {
	ours, variable, loaded := regexp.MustCompile(`(?m)^(upstreams|fallbacks|pools|budgets|callers|alarms):`), regexp.MustCompile(`[A-Z][A-Z_]{5,}`), 0
	tokenFile := regexp.MustCompile(`token_file: ([\w/]+)`)
	for path, page := range pages(t) {
		for _, example := range examples(page, "yaml") {
			if !ours.MatchString(example) {
				continue
			}
			file := filepath.Join(t.TempDir(), filepath.Base(path)+".yaml")
			if err := os.WriteFile(file, []byte(example), 0o600); err != nil {
				t.Fatal(err)
			}
			for _, m := range tokenFile.FindAllStringSubmatch(example, -1) {
				harness.WriteFile(t, filepath.Join(filepath.Dir(file), m[1]), rand.Text())
			}
			var keys []string
			for _, name := range append(variable.FindAllString(example, -1), "OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY", "GROQ_API_KEY", "OPENROUTER_API_KEY") {
				keys = append(keys, name+"="+rand.Text())
			}
			run(t, "", harness.Env(t, keys...), harness.Weir(t), "check", "--config", file)
			loaded++
		}
	}
	if loaded == 0 {
		t.Error("found no configuration")
	}
}

func TestEveryCommandAndFlagExists(t *testing.T) {
	usage, flag := regexp.MustCompile("(?m)(?:^|`|\\$\\()weir ([a-z]+)([^`\n#|]*)"), regexp.MustCompile(`--[a-z][a-z-]*`)
	inline, helps := regexp.MustCompile("`weir [^`\n]*`"), map[string]string{}
	for path, page := range pages(t) {
		text := strings.Join(slices.Concat(examples(page, "sh"), examples(page, ""), inline.FindAllString(page, -1)), "\n")
		for _, m := range usage.FindAllStringSubmatch(text, -1) {
			if helps[m[1]] == "" {
				helps[m[1]] = run(t, "", harness.Env(t), harness.Weir(t), m[1], "--help")
			}
			own, _, _ := strings.Cut(m[2], " -- ")
			for _, f := range append(flag.FindAllString(own, -1), "weir "+m[1]) {
				if !strings.Contains(helps[m[1]], f+" ") {
					t.Errorf("%s: %q: there is no %s", filepath.Base(path), m[0], f)
				}
			}
		}
	}
	if len(helps) < 10 {
		t.Errorf("found only %d commands", len(helps))
	}
}

// surroundings declares what the library's examples take for granted.
const surroundings = `package examples

import (
	"context"
	"errors"
	"log"
	"net/http"
	"testing"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/weir/weir"
	"github.com/weir/weir/weirhttp"
	"github.com/weir/weir/weirtest"
)

type (
	Flight   struct{}
	Forecast struct{}
)

var (
	ctx context.Context
	w   *weir.Weir
	t   *testing.T

	runAgent func(*testing.T)

	rates, mirror, airline, weather                        *weir.Dependency
	fetchQuote, fetchRate, fetchYesterdaysRate, lookUpRate func(context.Context) (float64, error)
	fetchFlights                                           func(context.Context) ([]Flight, error)
	fetchForecast                                          func(context.Context) (Forecast, error)
)
`

func TestLibraryExamplesCompile(t *testing.T) {
	source := surroundings
	for i, example := range examples(pages(t)[filepath.Join(harness.Path(".."), "docs", "reference", "library.md")], "go") {
		source += fmt.Sprintf("\nfunc example%d() error {\n%sreturn nil\n}\n", i, example)
	}
	file := filepath.Join(t.TempDir(), "examples.go")
	if err := os.WriteFile(file, []byte(source), 0o600); err != nil {
		t.Fatal(err)
	}
	// An example stops before it uses its results, which is the one complaint allowed.
	out, _ := exec.CommandContext(t.Context(), "go", "build", "-gcflags=-e", file).CombinedOutput()
	for line := range strings.Lines(string(out)) {
		if line[0] != '#' && !strings.Contains(line, "declared and not used") {
			t.Error(line)
		}
	}
}
