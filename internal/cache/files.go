package cache

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/weir/weir/internal/state"
)

// The bounds of [Files]. Entries are spread over subfolders called shards, and each
// shard is held to an equal share of the bounds. So pruning lists one small folder,
// and no process has to keep a total.
const (
	MaxEntries = 32 << 10
	MaxBytes   = 512 << 20

	shards = 128
)

const (
	folderName = "cache-v1"
	tempPrefix = ".new-"
	// maxTempAge is the age at which a temporary file is taken to have been left by
	// a writer that died.
	maxTempAge = time.Hour
	// maxTTL keeps expiry times within what every file system can record.
	maxTTL = 10 * 365 * 24 * time.Hour

	// A file holds a checksum, the time when it was stored, and the value. The checksum
	// covers the key too. The file's modification time is set to when it expires, so
	// that pruning need not open it.
	checksumSize = 4
	headerSize   = checksumSize + 8
)

// Files is a Store with one file for each entry, readable only by its owner.
type Files struct {
	root string
	err  error // why there is no root

	budgets [shards]writeBudget
}

// OpenFiles returns the Store in the state folder dir, or in
// [state.DefaultFolder] if dir is empty. Nothing is created before the first Put.
func OpenFiles(dir string) *Files {
	f := new(Files)
	if dir == "" {
		dir, f.err = state.DefaultFolder()
	}
	if f.err == nil {
		// The path is made absolute, in case the process changes its directory.
		f.root, f.err = filepath.Abs(filepath.Join(dir, folderName))
	}
	return f
}

// Get implements Store.
func (f *Files) Get(k Key, maxAge time.Duration) (Entry, bool) {
	if f.err != nil || f.checkPrivate() != nil {
		return Entry{}, false
	}
	info, err := os.Stat(f.path(k))
	if err != nil || !info.Mode().IsRegular() || info.Size() > headerSize+MaxValue || expired(info) {
		return Entry{}, false
	}
	data, err := os.ReadFile(f.path(k))
	if err != nil || len(data) < headerSize || binary.BigEndian.Uint32(data) != checksum(k, data[checksumSize:]) {
		return Entry{}, false
	}
	e := Entry{Value: data[headerSize:], Stored: time.Unix(0, int64(binary.BigEndian.Uint64(data[checksumSize:])))}
	if e.Age() > maxAge {
		return Entry{}, false
	}
	return e, true
}

// Put implements Store. It does not sync the file: an entry that a power cut leaves
// incomplete fails its checksum, and is a miss.
func (f *Files) Put(k Key, value []byte, ttl time.Duration) error {
	if len(value) > MaxValue {
		return ErrTooLarge
	}
	path, now := f.path(k), time.Now()
	if err := f.makeShard(filepath.Dir(path)); err != nil {
		return err
	}
	data := binary.BigEndian.AppendUint64(make([]byte, checksumSize, headerSize+len(value)), uint64(now.UnixNano()))
	data = append(data, value...)
	binary.BigEndian.PutUint32(data, checksum(k, data[checksumSize:]))
	expires := now.Add(min(ttl, maxTTL))
	if err := writeAtomically(path, data, expires); err != nil {
		return err
	}
	if !f.budgets[shardOf(k)].spend(len(data), expires) {
		f.prune(shardOf(k), k.String())
		f.prune(rand.N(shards), k.String()) // so that shards with no writes get pruned too
	}
	return nil
}

func shardOf(k Key) int { return int(k[0]) % shards }

func (f *Files) shard(n int) string { return filepath.Join(f.root, fmt.Sprintf("%02x", n)) }

func (f *Files) path(k Key) string { return filepath.Join(f.shard(shardOf(k)), k.String()) }

func (f *Files) makeShard(dir string) error {
	if f.err != nil {
		return f.err
	}
	if _, err := os.Stat(f.root); err != nil {
		if err := state.MakeFolder(filepath.Dir(f.root)); err != nil {
			return err
		}
		if err := os.MkdirAll(f.root, 0o700); err != nil {
			return err
		}
	}
	if err := f.checkPrivate(); err != nil {
		return err
	}
	return os.MkdirAll(dir, 0o700)
}

// checkPrivate refuses a folder in which someone else could read prompts or
// plant answers. Windows has no such modes; its folders inherit the profile's.
func (f *Files) checkPrivate() error {
	info, err := os.Stat(f.root)
	if err == nil && runtime.GOOS != "windows" && info.Mode().Perm()&0o077 != 0 {
		return fmt.Errorf("%s is open to other users", f.root)
	}
	return err
}

func checksum(k Key, data []byte) uint32 {
	return crc32.Update(crc32.ChecksumIEEE(k[:]), crc32.IEEETable, data)
}

func expired(info fs.FileInfo) bool { return time.Now().After(info.ModTime()) }

// writeAtomically writes a temporary file and renames it, so that no reader sees a
// partial one.
func writeAtomically(path string, data []byte, expires time.Time) error {
	temp, err := os.CreateTemp(filepath.Dir(path), tempPrefix)
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	defer temp.Close()
	if _, err := temp.Write(data); err != nil {
		return err
	}
	if err := temp.Close(); err != nil {
		return err
	}
	if err := os.Chtimes(temp.Name(), time.Time{}, expires); err != nil {
		return err
	}
	return os.Rename(temp.Name(), path)
}
