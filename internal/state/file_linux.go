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

// reclaim frees the blocks of a file that has been deleted. Mappings of it can
// linger, and on a full disk would keep the room that the next file needs.
func reclaim(file *os.File) {
	var info unix.Stat_t
	if unix.Fstat(int(file.Fd()), &info) == nil && info.Nlink == 0 {
		_ = file.Truncate(0) // Otherwise they are freed with the last mapping.
	}
}
