package ui

import (
	"errors"
	"path/filepath"
	"runtime"
	"strings"
)

// Shell is a family of command languages. It is also a command-line flag.
type Shell string

const (
	posix      Shell = "sh"
	fish       Shell = "fish"
	powerShell Shell = "powershell"
)

// UserShell returns the family of the program that $SHELL names.
func UserShell(program string) Shell {
	s := posix
	if s.Set(strings.TrimSuffix(filepath.Base(program), ".exe")) != nil && runtime.GOOS == "windows" {
		return powerShell
	}
	return s
}

// Set reads a shell's name.
func (s *Shell) Set(name string) error {
	switch strings.ToLower(name) {
	case "sh", "bash", "zsh", "dash", "ksh":
		*s = posix
	case "fish":
		*s = fish
	case "powershell", "pwsh":
		*s = powerShell
	default:
		return errors.New("write sh, fish or powershell")
	}
	return nil
}

func (s *Shell) String() string { return string(*s) }

// Type names the flag's value in help.
func (*Shell) Type() string { return "name" }

// Export returns a command that sets an environment variable to exactly value.
// It ends in a semicolon, so that several can be run as one line.
func (s *Shell) Export(name, value string) string {
	switch *s {
	case fish:
		return "set -gx " + name + " '" + strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(value) + "';"
	case powerShell:
		// PowerShell ends a string at a typographer's quote too.
		return "$env:" + name + " = '" + strings.NewReplacer("'", "''", "‘", "‘‘", "’", "’’", "‚", "‚‚", "‛", "‛‛").Replace(value) + "';"
	}
	return "export " + name + "='" + strings.ReplaceAll(value, "'", `'\''`) + "';"
}
