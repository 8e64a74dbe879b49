package state

import (
	"os"

	"golang.org/x/sys/unix"
)

const setOpenFileLock = unix.F_OFD_SETLK

// allocate reserves the file's blocks, so that a disk that fills later cannot
// fault a write to the mapping. Without them, such a fault is survived anyway.
func allocate(file *os.File) { _ = unix.Fallocate(int(file.Fd()), 0, 0, int64(fileSize)) }
