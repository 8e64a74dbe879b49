package state

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/edsrzf/mmap-go"
)

// attach maps the state file at path, which it makes if there is none, and
// takes a slot in it. It removes a file that it finds damaged.
func attach(path string) (*table, error) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if errors.Is(err, fs.ErrNotExist) {
		if err = create(path); err == nil {
			file, err = os.OpenFile(path, os.O_RDWR, 0)
		}
	}
	if err != nil {
		return nil, err
	}
	t, err := join(file)
	if errors.Is(err, errDamaged) {
		discard(file)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return t, nil
}

// create makes an empty state file, unless another process does first. The file
// gets its name only once it is whole.
func create(path string) error {
	dir := filepath.Dir(path)
	if err := MakeFolder(dir); err != nil {
		return err
	}
	draft, err := os.CreateTemp(dir, ".new-")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	defer draft.Close()

	if err := checkRoom(draft); err != nil {
		return err
	}
	header := make([]byte, len(magic)+len(layout{}.salt))
	rand.Read(header[copy(header, magic[:]):])
	if _, err := draft.Write(header); err != nil {
		return err
	}
	if err := draft.Truncate(int64(fileSize)); err != nil {
		return err
	}
	if err := os.Link(draft.Name(), path); errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	allocate(draft)
	return nil
}

// MakeFolder makes the state folder dir, private to its user. A folder that is
// there already with something in it keeps its mode: it may be a shared one, and
// each file that weir puts in it is private too.
func MakeFolder(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	info, err := os.Stat(dir)
	if err != nil {
		return err
	}
	if entries, err := os.ReadDir(dir); err == nil && len(entries) == 0 && info.Mode()&fs.ModeSticky == 0 {
		_ = os.Chmod(dir, info.Mode().Perm()&0o700) // Only its owner can.
	}
	return nil
}

func join(file *os.File) (*table, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if !ownedByUser(info) {
		return nil, errors.New("the file belongs to another user")
	}
	if info.Size() != int64(fileSize) {
		return nil, fmt.Errorf("%w: it has %d bytes, not %d", errDamaged, info.Size(), fileSize)
	}
	m, err := mmap.MapRegion(file, fileSize, mmap.RDWR, 0, 0)
	if err != nil {
		return nil, err
	}
	t := newTable(m, file)
	if err := t.guard(t.checkMagic); err != nil {
		return nil, err
	}
	for i := range MaxProcesses {
		t.slot = (os.Getpid() + i) % MaxProcesses
		if ok, err := tryLock(file, t.slot); err != nil {
			return nil, fmt.Errorf("locking: %w", err)
		} else if ok {
			return t, t.guard(func() error { t.inherit(); return nil })
		}
	}
	return nil, fmt.Errorf("%d processes are using it already", MaxProcesses)
}

func (t *table) checkMagic() error {
	if t.magic != magic {
		return errDamaged
	}
	return nil
}

var errReplaced = errors.New("the file was removed or replaced")

// check reports whether t is still the state file, since people delete caches.
func (t *table) check() error {
	if !isNamed(t.file) {
		return errReplaced
	}
	if info, err := t.file.Stat(); err == nil && info.Size() != int64(fileSize) {
		return errTruncated
	}
	return t.guard(t.checkMagic)
}

// isNamed reports whether file is still found under the name it was opened by.
func isNamed(file *os.File) bool {
	opened, err1 := file.Stat()
	named, err2 := os.Stat(file.Name())
	return err1 == nil && err2 == nil && os.SameFile(opened, named)
}

// discard removes a damaged file, unless someone has replaced it already.
func discard(file *os.File) {
	if isNamed(file) {
		_ = os.Remove(file.Name()) // If it stays, the next attach says why it is unusable.
	}
}

// leave gives up t's slot. Calls that still hold t may read it, but not write.
func (t *table) leave() error {
	t.writing.Lock()
	defer t.writing.Unlock()
	if t.left || t.file == nil {
		t.left = true
		return nil
	}
	t.left = true
	reclaim(t.file)
	// The mapping would keep the lock alive after the file is closed.
	return errors.Join(unlock(t.file, t.slot), t.file.Close())
}
