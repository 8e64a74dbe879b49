package watch

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// unusable is the alarm that cannot be kept in the shared state. The processes
// of one machine that would call the same person agree through an empty file
// instead: whoever makes it raises the alarm, and whoever removes it clears it.
type unusable struct {
	flag string // empty if each process speaks for itself
	// noticed says that this process has seen the present problem, and alone that
	// it raised the alarm without the file.
	noticed, alone bool
}

func flagFile(state, webhook string, command []string) string {
	return filepath.Join(os.TempDir(), "weir-alarm-"+digest(os.Getuid(), state, webhook, command))
}

// judge returns the event to record, if any, given the store's present problem.
func (u *unusable) judge(problem error) (_ Event, ok bool) {
	if problem == nil {
		ok = u.alone || u.flag != "" && os.Remove(u.flag) == nil
		u.noticed, u.alone = false, false
		return Event{Kind: Cleared, Alarm: stateAlarm, Text: "the shared state is usable again"}, ok
	}
	if u.noticed {
		return Event{}, false
	}
	file, err := os.OpenFile(u.flag, os.O_CREATE|os.O_EXCL, 0o600)
	if err == nil {
		file.Close()
	}
	ok = !errors.Is(err, fs.ErrExist)
	u.noticed, u.alone = true, ok && err != nil
	return Event{Kind: Raised, Alarm: stateAlarm, Text: problem.Error()}, ok
}
