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

// The bounds of [Files]. Each shard keeps to its share of them, so that a write
// looks at a few dozen files and no process need keep a total.
const (
	MaxEntries = 32 << 10
	MaxBytes   = 512 << 20

	shards = 128
)

const (
	folderName  = "cache-v1"
	draftPrefix = ".new-"
	// draftLife is the age at which a draft's writer is taken to have died.
	draftLife = time.Hour
	// longestKeep is within the times that every file system can record.
	longestKeep = 10 * 365 * 24 * time.Hour

	// A file is a checksum of its key and the rest, the time stored, and the value.
	// Its modification time is when it expires, so pruning opens nothing.
	sumSize    = 4
	headerSize = sumSize + 8
)

// Files is a Store of one file an entry, private to its user.
type Files struct {
	root string
	err  error // why there is no root

	respites [shards]respite
}

// OpenFiles returns the Store in the state folder dir, or in
// [state.DefaultFolder] if dir is empty. Nothing is created before the first Put.
func OpenFiles(dir string) *Files {
	f := new(Files)
	if dir == "" {
		dir, f.err = state.DefaultFolder()
	}
	if f.err == nil {
		// A later change of directory must not move it.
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
	if err != nil || len(data) < headerSize || binary.BigEndian.Uint32(data) != checksum(k, data[sumSize:]) {
		return Entry{}, false
	}
	e := Entry{Value: data[headerSize:], Stored: time.Unix(0, int64(binary.BigEndian.Uint64(data[sumSize:])))}
	if e.Age() > maxAge {
		return Entry{}, false
	}
	return e, true
}

// Put implements Store. It does not wait for the disk: an entry that a power cut
// tears fails its checksum.
func (f *Files) Put(k Key, value []byte, keep time.Duration) error {
	if len(value) > MaxValue {
		return ErrTooLarge
	}
	path, now := f.path(k), time.Now()
	if err := f.makeShard(filepath.Dir(path)); err != nil {
		return err
	}
	data := binary.BigEndian.AppendUint64(make([]byte, sumSize, headerSize+len(value)), uint64(now.UnixNano()))
	data = append(data, value...)
	binary.BigEndian.PutUint32(data, checksum(k, data[sumSize:]))
	expires := now.Add(min(keep, longestKeep))
	if err := replace(path, data, expires); err != nil {
		return err
	}
	if !f.respites[shardOf(k)].spend(len(data), expires) {
		f.prune(shardOf(k), k.String())
		f.prune(rand.N(shards), k.String()) // so that what has expired goes from quiet shards too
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

// replace gives a file its name only once it is whole.
func replace(path string, data []byte, expires time.Time) error {
	draft, err := os.CreateTemp(filepath.Dir(path), draftPrefix)
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	defer draft.Close()
	if _, err := draft.Write(data); err != nil {
		return err
	}
	if err := draft.Close(); err != nil {
		return err
	}
	if err := os.Chtimes(draft.Name(), time.Time{}, expires); err != nil {
		return err
	}
	return os.Rename(draft.Name(), path)
}
