// Package home finds the paths that start at the user's home folder.
package home

import (
	"os"
	"path/filepath"
	"strings"
)

// Expand reads a leading ~ as a shell would. None does so in --flag=~/path, nor
// in an MCP client's or a service's settings, where the path would otherwise name
// a folder called ~ in each working directory.
func Expand(path string) string {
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
