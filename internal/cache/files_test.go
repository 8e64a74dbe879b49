package cache_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/internal/cache"
	"github.com/weir/weir/internal/testkit/cachetest"
)

func TestFiles(t *testing.T) {
	cachetest.Run(t, func(t *testing.T) (a, b cache.Store) {
		dir := t.TempDir()
		return cache.OpenFiles(dir), cache.OpenFiles(dir)
	})
}

func put(t *testing.T, s cache.Store, k cache.Key, value []byte, ttl time.Duration) {
	t.Helper()
	if err := s.Put(k, value, ttl); err != nil {
		t.Fatal(err)
	}
}

// files returns the files under dir and their total size.
func files(t *testing.T, dir string) (paths []string, size int64) {
	t.Helper()
	paths, _ = filepath.Glob(filepath.Join(dir, "*", "*", "*"))
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil {
			t.Fatal(err)
		}
		size += info.Size()
	}
	return paths, size
}

// inOneShard returns the nth of some keys that share a shard.
func inOneShard(n int) cache.Key {
	k := cache.NewKey(fmt.Sprint(n))
	k[0] = 0
	return k
}

func TestKeyKeepsItsPartsApart(t *testing.T) {
	if cache.NewKey("ab", "c") == cache.NewKey("a", "bc") || cache.NewKey("a") == cache.NewKey("a", "") {
		t.Error("different parts made one key")
	}
}

func TestNothingIsCreatedBeforeTheFirstPut(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "state")
	cache.OpenFiles(dir).Get(cache.NewKey("a"), time.Hour)
	if _, err := os.Stat(dir); err == nil {
		t.Error("a read made the folder")
	}
}

func TestEntriesArePrivate(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("no file modes")
	}
	dir, k := filepath.Join(t.TempDir(), "state"), cache.NewKey("a")
	s := cache.OpenFiles(dir)
	put(t, s, k, []byte("prompt"), time.Hour)
	_ = filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil || info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s is not private (%v)", path, err)
		}
		return nil
	})

	paths, _ := files(t, dir)
	if err := os.Chmod(filepath.Dir(filepath.Dir(paths[0])), 0o777); err != nil {
		t.Fatal(err)
	}
	if _, ok := s.Get(k, time.Hour); ok || s.Put(k, nil, time.Hour) == nil {
		t.Error("a folder that others can write was used")
	}
}

func TestDamageIsAMiss(t *testing.T) {
	for name, damage := range map[string]func([]byte) []byte{
		"empty":   func([]byte) []byte { return nil },
		"cut":     func(b []byte) []byte { return b[:len(b)-1] },
		"flipped": func(b []byte) []byte { b[len(b)-1]++; return b },
	} {
		dir, k := t.TempDir(), cache.NewKey("a")
		s := cache.OpenFiles(dir)
		put(t, s, k, []byte("answer"), time.Hour)
		paths, _ := files(t, dir)
		data, _ := os.ReadFile(paths[0])
		if os.WriteFile(paths[0], damage(data), 0o600) != nil || os.Chtimes(paths[0], time.Time{}, time.Now().Add(time.Hour)) != nil {
			t.Fatal("cannot damage the file")
		}
		if e, ok := s.Get(k, time.Hour); ok {
			t.Errorf("%s: got %q", name, e.Value)
		}
	}
}

func TestDeletedFolderIsMadeAgain(t *testing.T) {
	dir, k := filepath.Join(t.TempDir(), "state"), cache.NewKey("a")
	s := cache.OpenFiles(dir)
	put(t, s, k, nil, time.Hour)
	os.RemoveAll(dir)
	put(t, s, k, nil, time.Hour)
	if _, ok := s.Get(k, time.Hour); !ok {
		t.Error("the new entry is missing")
	}
}

func TestOldestEntriesMakeRoom(t *testing.T) {
	const shards = 128
	for _, c := range []struct{ puts, size int }{{cache.MaxEntries/shards + 5, 1}, {6, 1 << 20}} {
		synctest.Test(t, func(t *testing.T) {
			dir := t.TempDir()
			s := cache.OpenFiles(dir)
			for n := range c.puts {
				put(t, s, inOneShard(n), make([]byte, c.size), time.Hour)
				time.Sleep(time.Second)
			}
			paths, size := files(t, dir)
			_, first := s.Get(inOneShard(0), time.Hour)
			_, last := s.Get(inOneShard(c.puts-1), time.Hour)
			if len(paths) > cache.MaxEntries/shards || size > cache.MaxBytes/shards || first || !last {
				t.Errorf("%d files of %d bytes; first kept: %v, last kept: %v", len(paths), size, first, last)
			}
		})
	}
}

func TestExpiredEntriesLeaveTheDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		s := cache.OpenFiles(dir)
		put(t, s, inOneShard(0), nil, time.Minute)
		time.Sleep(time.Hour)
		put(t, s, inOneShard(1), nil, time.Minute)
		if paths, _ := files(t, dir); len(paths) != 1 {
			t.Errorf("files: %v", paths)
		}
	})
}
