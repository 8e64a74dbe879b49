package state

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

const setOpenFileLock = unix.F_OFD_SETLK

// allocate reserves the file's blocks, so that a disk that fills later cannot
// fault a write to the mapping. Without them, such a fault is survived anyway.
func allocate(file *os.File) { _ = unix.Fallocate(int(file.Fd()), 0, 0, int64(fileSize)) }

// checkRoom refuses a disk that could hold only part of the file, which would be
// made, fault and be made again for as long as the disk stayed full.
func checkRoom(file *os.File) error {
	var disk unix.Statfs_t
	// Some file systems cannot say, or give no size.
	if unix.Fstatfs(int(file.Fd()), &disk) == nil && disk.Blocks > 0 && disk.Bavail*uint64(disk.Bsize) < uint64(fileSize) {
		return fmt.Errorf("it needs %d MiB: %w", fileSize>>20+1, unix.ENOSPC)
	}
	return nil
}
