package cache

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

// respite is how much a process may write to a shard before it prunes that again.
// It grows with the shard, so that the mean cost of a write does not.
type respite struct {
	mu     sync.Mutex
	writes int64
	bytes  int64
	until  time.Time // when the first entry expires
}

// share is how many processes can use their respites at once without passing a
// shard's bounds. More can pass them, until the next of them prunes.
const share = 8

// spend takes a write from r, and reports whether r covered it.
func (r *respite) spend(size int, expires time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.writes, r.bytes = r.writes-1, r.bytes-int64(size)
	if expires.Before(r.until) {
		r.until = expires
	}
	return r.writes >= 0 && r.bytes >= 0 && time.Now().Before(r.until)
}

// renew sets r by what a shard holds, the first to expire first.
func (r *respite) renew(held []fs.FileInfo, size int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	count := int64(len(held))
	r.writes, r.bytes = min(count, MaxEntries/shards-count)/share, (MaxBytes/shards-size)/share
	if count > 0 {
		r.until = held[0].ModTime()
	}
}

// prune removes from a shard what has expired and then, while the shard is over
// its bounds, what would expire first. It spares the file named newest.
func (f *Files) prune(shard int, newest string) {
	dir := f.shard(shard)
	entries, _ := os.ReadDir(dir) // what can be listed is pruned
	var live []fs.FileInfo
	var size int64
	for _, entry := range entries {
		info, err := entry.Info()
		isDraft := strings.HasPrefix(entry.Name(), draftPrefix)
		switch {
		case err != nil, isDraft && time.Since(info.ModTime()) < draftLife:
		case expired(info):
			os.Remove(filepath.Join(dir, entry.Name()))
		default:
			live, size = append(live, info), size+info.Size()
		}
	}
	slices.SortFunc(live, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	// A shard that is over its bounds gets no respite, whatever is then removed.
	f.respites[shard].renew(live, size)
	count := len(live)
	for _, info := range live {
		if count <= MaxEntries/shards && size <= MaxBytes/shards {
			return
		}
		if info.Name() != newest {
			os.Remove(filepath.Join(dir, info.Name()))
			count, size = count-1, size-info.Size()
		}
	}
}
