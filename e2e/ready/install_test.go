// Package ready tests what a stranger gets: the ways to install weir, and its docs.
package ready

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/weir/weir/e2e/harness"
)

const module = "github.com/weir/weir"

func TestMain(m *testing.M) { harness.Main(m) }

// run returns all that a command prints, and fails the test if it fails.
func run(t *testing.T, dir string, env []string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
	cmd.Dir, cmd.Env = dir, env
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", args, err, out)
	}
	return string(out)
}

func wantDrill(t *testing.T, weir string) {
	t.Helper()
	if out := run(t, t.TempDir(), harness.Env(t), weir, "drill", "burst"); !strings.Contains(out, "0 of 200") {
		t.Errorf("the drill printed:\n%s", out)
	}
}

func TestReleaseArchiveRunsADrill(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("it unpacks a tarball")
	}
	dir, name := t.TempDir(), "weir_"+runtime.GOOS+"_"+runtime.GOARCH
	run(t, harness.Path(".."), nil, "go", "run", "./internal/release", "-o", dir, runtime.GOOS+"/"+runtime.GOARCH)
	run(t, dir, nil, "tar", "xzf", name+".tar.gz")
	wantDrill(t, filepath.Join(dir, name, "weir"))
}

func TestGoInstallFromGitRunsADrill(t *testing.T) {
	root, bin := harness.Path(".."), t.TempDir()
	// The version is the commit's own, so that the module cache cannot answer for another.
	version := "v0.0.1-g" + strings.TrimSpace(run(t, root, nil, "git", "rev-parse", "HEAD"))
	remote := filepath.Join(t.TempDir(), "weir.git")
	run(t, root, nil, "git", "init", "--quiet", "--bare", remote)
	run(t, root, nil, "git", "-C", remote, "fetch", "--quiet", "--update-shallow", root, "HEAD:refs/tags/"+version)

	// Git is told that the module's home is that folder, and may use nothing else.
	env := append(os.Environ(), "GOBIN="+bin, "GOPRIVATE="+module, "GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url.file://"+filepath.ToSlash(remote)+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module)
	run(t, t.TempDir(), env, "go", "install", module+"/cmd/weir@"+version)
	weir := filepath.Join(bin, "weir")
	if got := run(t, bin, harness.Env(t), weir, "--version"); got != "weir "+version+"\n" {
		t.Errorf("its version is %q", got)
	}
	wantDrill(t, weir)
}
