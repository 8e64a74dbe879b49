package harness

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
)

var installing sync.Mutex

// InstallNode downloads the packages pinned in a folder of e2e/, unless it has
// already. It runs none of their code.
func InstallNode(folder string) error {
	installing.Lock()
	defer installing.Unlock()
	lock, err := os.ReadFile(filepath.Join(Path(folder), "package-lock.json"))
	if err != nil {
		return err
	}
	installed := filepath.Join(Path(folder), "node_modules", ".installed-lock.json")
	if have, _ := os.ReadFile(installed); bytes.Equal(have, lock) {
		return nil
	}
	npm := exec.Command("npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline")
	npm.Dir = Path(folder)
	if err := Quietly(npm); err != nil {
		return err
	}
	return os.WriteFile(installed, lock, 0o644)
}

// Quietly runs cmd, whose output is kept only as a part of its error.
func Quietly(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return nil
}
