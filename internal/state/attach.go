package state

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/edsrzf/mmap-go"
)

// attach maps the state file at path, which it makes if there is none, and
// takes a slot in it. It removes a file that it finds damaged.
func attach(path string) (*mapping, error) {
	file, err := openShared(path)
	if errors.Is(err, fs.ErrNotExist) {
		if err = create(path); err == nil {
			file, err = openShared(path)
		}
	}
	if err != nil {
		return nil, err
	}
	m, err := join(file)
	if errors.Is(err, errDamaged) {
		discard(file)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	markV1Imported(filepath.Dir(path))
	return m, nil
}

// create makes the state file, unless another process does first. It fills in a draft
// and then links that to the file's name, so no process ever sees a file that is half
// made.
func create(path string) error {
	dir := filepath.Dir(path)
	if err := MakeFolder(dir); err != nil {
		return err
	}
	draft, err := os.CreateTemp(dir, draftPrefix)
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	defer draft.Close()

	if err := checkRoom(draft); err != nil {
		return err
	}
	header := make([]byte, slotsAt)
	rand.Read(header[copy(header, magic[:]):])
	if _, err := draft.Write(header); err != nil {
		return err
	}
	if err := draft.Truncate(int64(fileSize)); err != nil {
		return err
	}
	if err := importV1(dir, draft); err != nil {
		return fmt.Errorf("importing %s: %w", v1FileName, err)
	}
	if err := os.Link(draft.Name(), path); err != nil {
		if exists(path) {
			return nil // Another process was first.
		}
		return err
	}
	allocate(draft)
	removeDrafts(dir)
	return nil
}

// draftPrefix begins the name of a state file that is still being made.
const draftPrefix = "." + fileName + ".new-"

// removeDrafts clears up after any process that was killed while making the file.
// One that is still at it has lost the race, and no longer needs its draft.
func removeDrafts(dir string) {
	entries, _ := os.ReadDir(dir) // A draft that stays only takes up room.
	for _, e := range entries {
		if strings.HasPrefix(e.Name(), draftPrefix) {
			_ = os.Remove(filepath.Join(dir, e.Name()))
		}
	}
}

// join maps file, and takes the first slot that no other process has locked.
func join(file *os.File) (*mapping, error) {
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
	memory, err := mmap.MapRegion(file, fileSize, mmap.RDWR, 0, 0)
	if err != nil {
		return nil, err
	}
	m := newMapping(memory, file)
	m.opened = info
	if err := m.guard(m.checkMagic); err != nil {
		return nil, err
	}
	for i := range MaxProcesses {
		m.slot = (os.Getpid() + i) % MaxProcesses
		if ok, err := tryLock(file, m.slot); err != nil {
			return nil, fmt.Errorf("locking: %w", err)
		} else if ok {
			return m, m.guard(func() error { m.inherit(); return nil })
		}
	}
	return nil, fmt.Errorf("%d processes are using it already", MaxProcesses)
}

func (m *mapping) checkMagic() error {
	if m.magic != magic {
		return errDamaged
	}
	return nil
}

var errReplaced = errors.New("the file was removed or replaced")

// check reports whether m is still the state file, since people delete caches.
func (m *mapping) check() error {
	switch info, err := statShared(m.file.Name()); {
	case err != nil || !os.SameFile(m.opened, info):
		return errReplaced
	case info.Size() != int64(fileSize):
		return errTruncated
	}
	return m.guard(m.checkMagic)
}

// isNamed reports whether file is still found under the name it was opened by.
func isNamed(file *os.File) bool {
	opened, err1 := file.Stat()
	named, err2 := statShared(file.Name())
	return err1 == nil && err2 == nil && os.SameFile(opened, named)
}

// discard removes a damaged file, unless someone has replaced it already.
//
// Windows will not delete a file that any process has mapped, but it will rename one. So
// the file is first given a draft's name, under which a later removeDrafts can find it.
func discard(file *os.File) {
	aside := filepath.Join(filepath.Dir(file.Name()), draftPrefix+rand.Text())
	// If it stays, the next attach says why it is unusable.
	if isNamed(file) && os.Rename(file.Name(), aside) == nil {
		_ = os.Remove(aside)
	}
}

// leave gives up m's slot. Calls that still hold m may read it, but not write.
func (m *mapping) leave() error {
	m.writing.Lock()
	defer m.writing.Unlock()
	if m.left || m.file == nil {
		m.left = true
		return nil
	}
	m.left = true
	reclaim(m.file)
	// The mapping would keep the lock alive after the file is closed.
	return errors.Join(unlock(m.file, m.slot), m.file.Close())
}
