package state

import (
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/policy"
)

// recheckEvery is how often a store in use makes sure that it has the state file.
const recheckEvery = time.Second

// File is a Store in a memory-mapped file. It needs no daemon.
type File struct {
	path    string
	log     *slog.Logger
	mapping atomic.Pointer[mapping]
	opened  time.Time
	checked atomic.Int64 // a Duration since opened

	mu       sync.Mutex
	problem  error
	repaired time.Time // when it last replaced a damaged file
	closed   bool
}

// OpenFile joins the state in the folder dir, or in [DefaultFolder] if dir is
// empty. Whatever is wrong with the state goes to log as a warning.
func OpenFile(dir string, log *slog.Logger) *File {
	f := &File{log: log, opened: time.Now()}
	var err error
	if dir == "" {
		dir, err = DefaultFolder()
	}
	if err == nil {
		// A later change of directory must not move it.
		f.path, err = filepath.Abs(filepath.Join(dir, fileName))
	}
	if err != nil {
		f.goPrivate(err)
	} else {
		f.attach(nil)
	}
	return f
}

// attach joins the state file, or failing that goes on without it. damage is
// what was wrong with the last file, if anything.
func (f *File) attach(damage error) {
	m, err := attach(f.path)
	if errors.Is(err, errDamaged) {
		damage = err
		m, err = attach(f.path)
	}
	if err != nil {
		f.goPrivate(err)
		return
	}
	if damage != nil {
		f.repaired = time.Now()
		f.log.Warn("the shared state was unusable and has been started afresh", "file", f.path, "cause", damage)
	} else if f.problem != nil {
		f.log.Info("the shared state is usable again", "file", f.path)
	}
	f.problem = nil
	f.replace(m)
}

// goPrivate carries on in memory that no other process sees.
func (f *File) goPrivate(cause error) {
	if f.problem == nil {
		f.log.Warn("the shared state is unusable, so this process keeps its own circuits and limits", "file", f.path, "cause", cause)
		f.replace(privateMapping())
	}
	f.problem = fmt.Errorf("the shared state is unusable: %w", cause)
}

func (f *File) replace(m *mapping) {
	if old := f.mapping.Swap(m); old != nil {
		_ = old.leave() // Its file is gone or damaged.
	}
}

// abandon stops using m, which failed with cause.
func (f *File) abandon(m *mapping, cause error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case f.mapping.Load() != m:
	case m.file == nil:
		f.replace(privateMapping())
	case errors.Is(cause, errReplaced):
		f.attach(cause)
	case time.Since(f.repaired) < recheckEvery:
		f.goPrivate(cause) // A new file has just failed too, as it does on a full disk.
	default:
		discard(m.file)
		f.attach(cause)
	}
}

// current returns the mapping to use, having checked it if that is due.
func (f *File) current() *mapping {
	since, last := int64(time.Since(f.opened)), f.checked.Load()
	if since-last >= int64(recheckEvery) && f.checked.CompareAndSwap(last, since) {
		f.recheck()
	}
	return f.mapping.Load()
}

// recheck makes sure that the file is still there and whole or, if this process has
// none, tries to get one.
func (f *File) recheck() {
	if m := f.mapping.Load(); m.file != nil {
		if err := m.check(); err != nil {
			f.abandon(m, err)
		}
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.closed && f.path != "" && f.problem != nil {
		f.attach(nil)
	}
}

// use runs fn on the current mapping, and again on the next if that one fails.
func (f *File) use(fn func(*mapping) error) {
	for {
		m := f.current()
		err := m.guard(func() error { return fn(m) })
		if err == nil {
			return
		}
		f.abandon(m, err)
	}
}

// Cell implements [Store].
func (f *File) Cell(id ID) Cell { return f.open(dependencies, id.Identify) }

// Cells implements [Store].
func (f *File) Cells() (cells []Cell) {
	for _, c := range f.list(dependencies) {
		cells = append(cells, c)
	}
	return cells
}

func (f *File) open(s cellRange, identify func(salt []byte) (uint64, Label)) *fileCell {
	c := &fileCell{file: f, within: s, identify: identify}
	f.use(func(m *mapping) error { c.bind(m); return nil })
	return c
}

// list returns the cells that are in use within s.
func (f *File) list(s cellRange) (cells []*fileCell) {
	f.use(func(m *mapping) error {
		cells = nil
		for i := s.first; i < s.first+s.size; i++ {
			key := m.cells[i].key.Load()
			if key == 0 {
				continue
			}
			if label, ok := m.label(i, key); ok {
				c := &fileCell{file: f}
				c.place.Store(newPlace(m, i, key, label))
				cells = append(cells, c)
			}
		}
		return nil
	})
	return cells
}

// SetReport implements [Store].
func (f *File) SetReport(report []byte) {
	f.use(func(m *mapping) error { m.setReport(report); return nil })
}

// Reports implements [Store].
func (f *File) Reports() (reports [][]byte) {
	f.use(func(m *mapping) error { reports = m.liveReports(); return nil })
	return reports
}

// Now implements [Store].
func (*File) Now() policy.Instant { return policy.Instant(time.Now().UnixNano()) }

// Problem implements [Store].
func (f *File) Problem() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.problem
}

// Close leaves the shared state. Calls that are still in flight record their results
// in private memory.
func (f *File) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return nil
	}
	f.closed = true
	return f.mapping.Swap(privateMapping()).leave()
}
