//go:build linux || darwin

package state

import (
	"errors"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// openShared opens the state file for reading and writing.
func openShared(path string) (*os.File, error) { return os.OpenFile(path, os.O_RDWR, 0) }

// statShared describes the state file, for os.SameFile.
func statShared(path string) (fs.FileInfo, error) { return os.Stat(path) }

// tryLock takes the kernel's lock on a slot, which ends with its holder. The
// lock belongs to the open file, so two stores in one process exclude each other.
func tryLock(file *os.File, slot int) (bool, error) {
	err := setLock(file, slot, unix.F_WRLCK)
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES) {
		return false, nil
	}
	return err == nil, err
}

func unlock(file *os.File, slot int) error { return setLock(file, slot, unix.F_UNLCK) }

func setLock(file *os.File, slot int, kind int16) error {
	return unix.FcntlFlock(file.Fd(), setOpenFileLock, &unix.Flock_t{Type: kind, Start: int64(slot), Len: 1})
}

// ownedByUser also accepts any file for root, who may be looking at a service's.
func ownedByUser(info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && (int(stat.Uid) == os.Geteuid() || os.Geteuid() == 0)
}

// giveToOwnerOf makes file belong to the owner of another. It matters when root
// looks at a service's folder, and so makes a file that the service must go on using.
func giveToOwnerOf(file *os.File, other fs.FileInfo) error {
	if stat, ok := other.Sys().(*syscall.Stat_t); ok && int(stat.Uid) != os.Geteuid() {
		return file.Chown(int(stat.Uid), int(stat.Gid))
	}
	return nil
}
