package state

import "os"

// setOpenFileLock is F_OFD_SETLK, which package unix lacks for macOS.
const setOpenFileLock = 90

// allocate does nothing: a file system that copies on write cannot promise room.
func allocate(*os.File) {}

func checkRoom(*os.File) error { return nil }

func reclaim(*os.File) {}
