package state

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// ExpandHome replaces a leading ~ in path with the user's home folder. No shell
// does that for --flag=~/path, nor for the settings of an MCP client or a service,
// where the path would otherwise name a folder called ~ in each working directory.
func ExpandHome(path string) string {
	rest, ok := strings.CutPrefix(path, "~")
	if !ok || rest != "" && !os.IsPathSeparator(rest[0]) {
		return path
	}
	dir, err := os.UserHomeDir()
	if err != nil {
		return path
	}
	return filepath.Join(dir, rest)
}

// DefaultFolder returns the folder that a user's processes share unless told
// otherwise.
func DefaultFolder() (string, error) {
	dir, err := os.UserCacheDir()
	return filepath.Join(dir, "weir"), err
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
