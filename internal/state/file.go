package state

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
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
	table   atomic.Pointer[table]
	opened  time.Time
	checked atomic.Int64 // a Duration since opened

	mu      sync.Mutex
	problem error
	mended  time.Time // when it last replaced a damaged file
	closed  bool
}

// DefaultFolder returns the folder that a user's processes share unless told
// otherwise.
func DefaultFolder() (string, error) {
	dir, err := os.UserCacheDir()
	return filepath.Join(dir, "weir"), err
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
	t, err := attach(f.path)
	if errors.Is(err, errDamaged) {
		damage = err
		t, err = attach(f.path)
	}
	if err != nil {
		f.goPrivate(err)
		return
	}
	if damage != nil {
		f.mended = time.Now()
		f.log.Warn("the shared state was unusable and has been started afresh", "file", f.path, "cause", damage)
	} else if f.problem != nil {
		f.log.Info("the shared state is usable again", "file", f.path)
	}
	f.problem = nil
	f.replace(t)
}

func (f *File) goPrivate(cause error) {
	if f.problem == nil {
		f.log.Warn("the shared state is unusable, so this process keeps its own circuits and limits", "file", f.path, "cause", cause)
		f.replace(privateTable())
	}
	f.problem = fmt.Errorf("the shared state is unusable: %w", cause)
}

func (f *File) replace(t *table) {
	if old := f.table.Swap(t); old != nil {
		_ = old.leave() // Its file is gone or damaged.
	}
}

// abandon stops using t, which failed with cause.
func (f *File) abandon(t *table, cause error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case f.table.Load() != t:
	case t.file == nil:
		f.replace(privateTable())
	case errors.Is(cause, errReplaced):
		f.attach(cause)
	case time.Since(f.mended) < recheckEvery:
		f.goPrivate(cause) // A new file is no cure, as on a full disk.
	default:
		discard(t.file)
		f.attach(cause)
	}
}

// current returns the table to use, having checked it if that is due.
func (f *File) current() *table {
	since, last := int64(time.Since(f.opened)), f.checked.Load()
	if since-last >= int64(recheckEvery) && f.checked.CompareAndSwap(last, since) {
		f.recheck()
	}
	return f.table.Load()
}

func (f *File) recheck() {
	if t := f.table.Load(); t.file != nil {
		if err := t.check(); err != nil {
			f.abandon(t, err)
		}
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.closed && f.path != "" && f.problem != nil {
		f.attach(nil)
	}
}

// use runs fn on the current table, and again on the next if that one fails.
func (f *File) use(fn func(*table) error) {
	for {
		t := f.current()
		err := t.guard(func() error { return fn(t) })
		if err == nil {
			return
		}
		f.abandon(t, err)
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

func (f *File) open(s shelf, identify func(salt []byte) (uint64, Label)) *fileCell {
	c := &fileCell{file: f, shelf: s, identify: identify}
	f.use(func(t *table) error { c.bind(t); return nil })
	return c
}

func (f *File) list(s shelf) (cells []*fileCell) {
	f.use(func(t *table) error {
		cells = nil
		for i := s.first; i < s.first+s.size; i++ {
			key := t.cells[i].key.Load()
			if key == 0 {
				continue
			}
			if label, ok := t.label(i, key); ok {
				c := &fileCell{file: f}
				c.place.Store(newPlace(t, i, key, label))
				cells = append(cells, c)
			}
		}
		return nil
	})
	return cells
}

// SetReport implements [Store].
func (f *File) SetReport(note []byte) {
	f.use(func(t *table) error { t.post(note); return nil })
}

// Reports implements [Store].
func (f *File) Reports() (notes [][]byte) {
	f.use(func(t *table) error { notes = t.posted(); return nil })
	return notes
}

// Now implements [Store].
func (*File) Now() policy.Instant { return policy.Instant(time.Now().UnixNano()) }

// Problem implements [Store].
func (f *File) Problem() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.problem
}

// Close leaves the shared state. Calls that are still ending settle in private.
func (f *File) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return nil
	}
	f.closed = true
	return f.table.Swap(privateTable()).leave()
}
