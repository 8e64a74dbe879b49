// Package notices carries word of degraded answers from weir run to the hook that
// Claude Code starts after each answer.
package notices

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/weir/weir/internal/cache"
	"github.com/weir/weir/internal/ui"
)

// Command is the hidden subcommand of weir that runs [Box.Show].
const Command = "notices"

const extension = ".weir-notice"

// Box is a private folder with a file for each notice that has not been shown.
type Box string

// Post leaves a notice, in place of any on the same subject.
func (b Box) Post(subject, notice string) error {
	draft, err := os.CreateTemp(string(b), "draft")
	if err != nil {
		return err
	}
	_, err = draft.WriteString(notice)
	if err = errors.Join(err, draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), filepath.Join(string(b), cache.NewKey(subject).String()+extension))
}

// Show empties the box into w, as the output of a hook. If there is nothing to
// say it writes nothing.
func (b Box) Show(w io.Writer) error {
	entries, _ := os.ReadDir(string(b)) // a box that is gone is empty
	var lines []string
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) != extension {
			continue
		}
		path := filepath.Join(string(b), entry.Name())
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
