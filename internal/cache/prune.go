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

// writeBudget is how much a process may write to a shard before it must prune that
// shard again. Pruning lists the whole shard, which is too slow to do on every write.
// The budget grows with the shard, so the average cost of a write stays the same.
type writeBudget struct {
	mu          sync.Mutex
	writes      int64
	bytes       int64
	firstExpiry time.Time // when an entry expires, pruning is due too
}

// budgetShares is the number of parts into which a shard's free space is divided. A
// process's budget is at most one part, so this many processes can write at once and
// stay within the shard's bounds. More can exceed them, until one of them prunes.
const budgetShares = 8

// spend charges a write to b, and reports whether pruning can still be put off.
func (b *writeBudget) spend(size int, expires time.Time) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.writes, b.bytes = b.writes-1, b.bytes-int64(size)
	if expires.Before(b.firstExpiry) {
		b.firstExpiry = expires
	}
	return b.writes >= 0 && b.bytes >= 0 && time.Now().Before(b.firstExpiry)
}

// reset sets b from a shard's files, sorted by expiry, and their total size.
func (b *writeBudget) reset(files []fs.FileInfo, size int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	count := int64(len(files))
	b.writes, b.bytes = min(count, MaxEntries/shards-count)/budgetShares, (MaxBytes/shards-size)/budgetShares
	if count > 0 {
		b.firstExpiry = files[0].ModTime()
	}
}

// prune removes a shard's expired entries. Then, while the shard is over its bounds,
// it evicts those that would expire first, except for the file named newest.
func (f *Files) prune(shard int, newest string) {
	dir := f.shard(shard)
	entries, _ := os.ReadDir(dir) // on an error, prune whatever was listed
	var live []fs.FileInfo
	var size int64
	for _, entry := range entries {
		info, err := entry.Info()
		isTemp := strings.HasPrefix(entry.Name(), tempPrefix)
		switch {
		case err != nil, isTemp && time.Since(info.ModTime()) < maxTempAge:
		case expired(info):
			os.Remove(filepath.Join(dir, entry.Name()))
		default:
			live, size = append(live, info), size+info.Size()
		}
	}
	slices.SortFunc(live, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	// The budget is set before any eviction, so a full shard is pruned on every write.
	f.budgets[shard].reset(live, size)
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
