package resident

import (
	"os"
	"slices"
	"testing"
)

func TestOnlyPagesThatMatchTheExecutableAreUnmapped(t *testing.T) {
	const smaps = `00400000-00d56000 r-xp 00000000 fe:00 12   /my bin/weir
Rss:                8280 kB
Anonymous:             0 kB
00d56000-00e00000 r--p 00956000 fe:00 12   /my bin/weir
Anonymous:            40 kB
017d5000-01902000 rw-p 013d5000 fe:00 12   /my bin/weir
Anonymous:             0 kB
01902000-03b71000 ---p 00000000 00:00 0 
Anonymous:             0 kB
7f01d560-7f01d7fa r--s 00000000 fe:00 13   /state/my bin/weir
Anonymous:             0 kB
`
	if got := unchanged(smaps, "/my bin/weir"); !slices.Equal(got, []mapping{{0x400000, 0xd56000}}) {
		t.Errorf("got %x", got)
	}
	if got := unchanged(smaps, ""); got != nil {
		t.Errorf("got %x for an unknown executable", got)
	}
}

func TestProcessFindsItsOwnCodeAndOutlivesTrimming(t *testing.T) {
	Trim()
	executable, _ := os.Executable()
	smaps, err := os.ReadFile("/proc/self/smaps")
	if err != nil {
		t.Skip(err)
	}
	if len(unchanged(string(smaps), executable)) == 0 {
		t.Errorf("found no mapping of %s in:\n%.2000s", executable, smaps)
	}
}
