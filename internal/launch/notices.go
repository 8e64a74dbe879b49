package launch

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/sjson"

	"github.com/weir/weir/internal/ui"
)

// NoticesCommand is the hidden subcommand of weir that runs [Notices.Show].
const NoticesCommand = "notices"

const noticeExtension = ".weir-notice"

// Notices carries notices of degraded answers from weir run to Claude Code,
// which shows them under the answer. It is the path of a private folder: weir
// run writes a file there for each notice, and the Stop hook that Claude Code
// starts after each answer prints and removes the files.
type Notices string

// Post stores a notice, replacing any on the same subject that has not been
// shown.
func (n Notices) Post(subject, notice string) error {
	draft, err := os.CreateTemp(string(n), "draft")
	if err != nil {
		return err
	}
	_, err = draft.WriteString(notice)
	if err = errors.Join(err, draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), filepath.Join(string(n), fmt.Sprintf("%x%s", sha256.Sum256([]byte(subject)), noticeExtension)))
}

// Show writes the stored notices to w, in the format of a hook's output, and
// removes them. If there are none, it writes nothing.
func (n Notices) Show(w io.Writer) error {
	entries, _ := os.ReadDir(string(n)) // a folder that is gone holds no notices
	var lines []string
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) != noticeExtension {
			continue
		}
		path := filepath.Join(string(n), entry.Name())
		if notice, err := os.ReadFile(path); err == nil && os.Remove(path) == nil {
			lines = append(lines, "weir: "+ui.Safe(string(notice)))
		}
	}
	if len(lines) == 0 {
		return nil
	}
	slices.Sort(lines)
	return json.NewEncoder(w).Encode(struct {
		SystemMessage string `json:"systemMessage"`
	}{strings.Join(lines, "\n")})
}

// ShowNotices arranges for the program to show notices under its answers, and
// returns the folder to post them to. Only Claude Code can do so; for any other
// program it returns "". Call it before Apply.
func (p *Plan) ShowNotices() (Notices, error) {
	if p.Name != "claude" || p.reach == nobody {
		return "", nil
	}
	weir, err := os.Executable()
	if err != nil {
		return "", err
	}
	if err := p.makeFolder(); err != nil {
		return "", err
	}
	dir := filepath.Join(p.Folder, "notices")
	if err := os.Mkdir(dir, 0o700); err != nil {
		return "", err
	}
	p.hook = shellWord(weir) + " " + NoticesCommand + " " + shellWord(dir)
	return Notices(dir), nil
}

// addHook appends weir's Stop hook to any that settings already holds. Claude
// Code also runs the hooks in its other settings files, so those need no
// copying.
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
