package state

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/windows"
)

// openShared opens the state file for reading and writing. Unlike os.OpenFile, it lets the
// file be renamed while it is open, so that a damaged one can be replaced.
func openShared(path string) (*os.File, error) {
	const sharing = windows.FILE_SHARE_READ | windows.FILE_SHARE_WRITE | windows.FILE_SHARE_DELETE
	var handle windows.Handle
	name, err := windows.UTF16PtrFromString(path)
	if err == nil {
		handle, err = windows.CreateFile(name, windows.GENERIC_READ|windows.GENERIC_WRITE, sharing, nil, windows.OPEN_EXISTING, windows.FILE_ATTRIBUTE_NORMAL, 0)
	}
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(handle), path), nil
}

// statShared describes the state file, for os.SameFile. Given the result of os.Stat, that
// would open the file without sharing it, which fails while it is mapped.
func statShared(path string) (fs.FileInfo, error) {
	file, err := openShared(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return file.Stat()
}

// tryLock takes the kernel's lock on a slot, which ends with its holder.
func tryLock(file *os.File, slot int) (bool, error) {
	const flags = windows.LOCKFILE_EXCLUSIVE_LOCK | windows.LOCKFILE_FAIL_IMMEDIATELY
	err := windows.LockFileEx(windows.Handle(file.Fd()), flags, 0, 1, 0, lockRange(slot))
	if errors.Is(err, windows.ERROR_LOCK_VIOLATION) {
		return false, nil
	}
	return err == nil, err
}

func unlock(file *os.File, slot int) error {
	return windows.UnlockFileEx(windows.Handle(file.Fd()), 0, 1, 0, lockRange(slot))
}

// lockRange is past the end of the file, since these locks bar reads.
func lockRange(slot int) *windows.Overlapped {
	return &windows.Overlapped{Offset: uint32(fileSize + slot)}
}

// ownedByUser leaves ownership to the folder's access list.
func ownedByUser(fs.FileInfo) bool { return true }

func giveToOwnerOf(*os.File, fs.FileInfo) error { return nil }

// allocate does nothing: a file's blocks come with its size.
func allocate(*os.File) {}

func checkRoom(*os.File) error { return nil }

func reclaim(*os.File) {}
