package launch

import (
	"bytes"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/joho/godotenv"
	"github.com/tidwall/gjson"
	"github.com/tidwall/jsonc"
)

// read returns the contents of a settings file, or nil if it cannot be read. The
// error is dropped because the client runs as the same user, so it will meet the
// same error and can report it better.
func read(name string) []byte {
	if !isFile(name) { // reading a pipe would block, or take the client's data
		return nil
	}
	text, _ := os.ReadFile(name)
	return bytes.TrimPrefix(text, []byte("\ufeff"))
}

func isFile(name string) bool {
	info, err := os.Stat(name)
	return err == nil && info.Mode().IsRegular()
}

func isFolder(name string) bool {
	info, err := os.Stat(name)
	return err == nil && info.IsDir()
}

// parseJSON reads JSON that may have comments and trailing commas.
func parseJSON(text []byte) gjson.Result { return gjson.ParseBytes(jsonc.ToJSON(text)) }

// readDotenv returns the variables of a .env file. Each line is read alone, as
// the clients' own parsers pass over lines that they do not understand.
func readDotenv(name string) map[string]string {
	values := map[string]string{}
	for line := range strings.Lines(string(read(name))) {
		if parsed, err := godotenv.Unmarshal(line); err == nil {
			maps.Copy(values, parsed)
		}
	}
	return values
}

// upward returns dir and each folder above it, nearest first.
func upward(dir string) []string {
	dirs := []string{dir}
	for parent := filepath.Dir(dir); parent != dir; dir, parent = parent, filepath.Dir(parent) {
		dirs = append(dirs, parent)
	}
	return dirs
}

// repository returns the root of the Git repository that holds dir, if any.
func repository(dir string) (root string, ok bool) {
	for _, root := range upward(dir) {
		if _, err := os.Stat(filepath.Join(root, ".git")); err == nil {
			return root, true
		}
	}
	return "", false
}

// resolve returns name as the client would find it from its working folder.
func (p *Plan) resolve(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(p.dir, name)
}
