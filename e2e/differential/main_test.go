package differential

import (
	"crypto/sha256"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir/e2e/harness"
)

// The arguments on which the test binary becomes one of the programs that it runs.
const (
	asHTTPClient = "http-client"
	asMCPServer  = "mcp-server"
)

const (
	// longPause is longer than the minute after which proxies commonly give up.
	longPause = 70 * time.Second
	// giveUp bounds each run. Only a failure uses it up.
	giveUp = 5 * time.Minute
)

func TestMain(m *testing.M) {
	var err error
	switch {
	case len(os.Args) == 3 && os.Args[1] == asHTTPClient:
		err = runHTTPClient(os.Args[2])
	case len(os.Args) == 4 && os.Args[1] == asMCPServer:
		err = runMCPServer(os.Args[2], os.Args[3])
	default:
		harness.Main(m)
	}
	if err != nil {
		log.Fatal(err)
	}
}

// outcome is all that is compared between two ways of doing the same work.
type outcome struct {
	// result is what the client got.
	result string
	// times is how often the server began to carry something out.
	times int
}

// way does a piece of work, with a server and a state of its own.
type way func(*testing.T) outcome

// without names the way that the others are compared with.
const without = "without weir"

// compare does one piece of work in every way at once. times is how many things it asks
// the server to do.
func compare(t *testing.T, times int, ways map[string]way) {
	var (
		mu       sync.Mutex
		outcomes = map[string]outcome{}
	)
	together(t, ways, func(t *testing.T, name string, do way) {
		got := do(t)
		mu.Lock()
		defer mu.Unlock()
		outcomes[name] = got
	})
	want, ran := outcomes[without]
	for name, got := range outcomes {
		if got.times != times {
			t.Errorf("%s: the server was set to work %d times, want %d", name, got.times, times)
		}
		if got.result == "" || ran && got.result != want.result {
			t.Errorf("%s: the result is\n%.2000s\nand %s it is\n%.2000s", name, got.result, without, want.result)
		}
	}
}

// together runs a subtest for each of cases, all at once. t.Parallel would run only as many
// as there are cores, and these spend their time waiting.
func together[T any](t *testing.T, cases map[string]T, test func(*testing.T, string, T)) {
	var running sync.WaitGroup
	for name, c := range cases {
		running.Go(func() { t.Run(name, func(t *testing.T) { test(t, name, c) }) })
	}
	running.Wait()
}

func self(t *testing.T) string {
	program, err := os.Executable()
	harness.Check(t, err)
	return program
}

// noise returns n bytes that are always the same, and do not compress.
func noise(n int64) io.Reader { return io.LimitReader(rand.NewChaCha8([32]byte{}), n) }

// digest reads r to its end, and describes what it held.
func digest(r io.Reader) (string, error) {
	hash := sha256.New()
	n, err := io.Copy(hash, r)
	return fmt.Sprintf("%d bytes %x", n, hash.Sum(nil)[:8]), err
}
