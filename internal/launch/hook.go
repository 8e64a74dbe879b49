package launch

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/tidwall/sjson"

	"github.com/weir/weir/internal/launch/notices"
)

// ShowNotices has a program that can do so show, under each answer, what has been
// posted to the box that it returns. That is "" for any other program. Call it
// before Apply.
func (p *Plan) ShowNotices() (notices.Box, error) {
	if p.Name != "claude" || len(p.Upstreams) == 0 {
		return "", nil
	}
	weir, err := os.Executable()
	if err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp("", "weir-notices-")
	if err != nil {
		return "", err
	}
	p.scratch = append(p.scratch, dir)
	p.hook = shellWord(weir) + " " + notices.Command + " " + shellWord(dir)
	return notices.Box(dir), nil
}

// addHook adds weir's Stop hook after any in Claude Code's settings. Those in its
// other sources of settings run as well.
func (p *Plan) addHook(settings string) (string, error) {
	if p.hook == "" {
		return settings, nil
	}
	group, err := sjson.Set(`{"hooks":[{"type":"command","timeout":10}]}`, "hooks.0.command", p.hook)
	if err != nil {
		return "", err
	}
	if !parseJSON([]byte(settings)).Get("hooks.Stop").IsArray() {
		return sjson.SetRaw(settings, "hooks.Stop", "["+group+"]")
	}
	return sjson.SetRaw(settings, "hooks.Stop.-1", group)
}

// shellWord quotes a path for the POSIX shell in which Claude Code runs hooks, on
// Windows too.
func shellWord(path string) string {
	return "'" + strings.ReplaceAll(filepath.ToSlash(path), "'", `'\''`) + "'"
}
