package redistest_test

import (
	"errors"
	"os"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/testkit/certtest"
	"github.com/weir/weir/internal/testkit/redistest"
)

func must(t *testing.T, cmd redis.Cmder) {
	t.Helper()
	if cmd.Err() != nil {
		t.Fatal(cmd)
	}
}

func TestRestartAndFlushLoseTheData(t *testing.T) {
	s := redistest.Start(t, redistest.Options{Password: `p@ss "word"`, Authority: certtest.NewAuthority(t)})
	for name, lose := range map[string]func(){"restart": s.Restart, "flush": s.Flush} {
		must(t, s.Client().Set(t.Context(), "k", "v", 0))
		lose()
		if err := s.Client().Get(t.Context(), "k").Err(); !errors.Is(err, redis.Nil) {
			t.Errorf("after a %s: %v, want no key", name, err)
		}
	}
}

func TestFrozenServerIsSilentUntilThawed(t *testing.T) {
	s := redistest.Start(t, redistest.Options{})
	s.Freeze()
	o := s.ClientOptions()
	o.ReadTimeout, o.MaxRetries = 100*time.Millisecond, -1
	hasty := redis.NewClient(o)
	defer hasty.Close()
	if err := hasty.Ping(t.Context()).Err(); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("frozen: %v, want a timeout", err)
	}
	s.Thaw()
	must(t, s.Client().Ping(t.Context()))
}

func TestRelayDelaysEachRoundTrip(t *testing.T) {
	const delay = 30 * time.Millisecond
	c := redis.NewClient(&redis.Options{Addr: redistest.Start(t, redistest.Options{}).Relay(delay).Addr()})
	defer c.Close()
	must(t, c.Ping(t.Context()))
	start := time.Now()
	must(t, c.Ping(t.Context()))
	if took := time.Since(start); took < delay {
		t.Errorf("a round trip took %v, want at least %v", took, delay)
	}
}

func TestClusterSpreadsKeysOverItsNodes(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	c := redis.NewClusterClient(&redis.ClusterOptions{Addrs: cluster.Addrs()})
	defer c.Close()
	for _, key := range []string{"a", "b", "c"} { // in slots 15495, 3300 and 7365
		must(t, c.Set(t.Context(), key, "v", 0))
	}
	for _, node := range cluster.Nodes {
		if keys := node.Client().DBSize(t.Context()); keys.Val() != 1 {
			t.Errorf("%s: %v, want 1", node.Addr(), keys)
		}
	}
}

func TestFailoverMakesTheReplicaWritable(t *testing.T) {
	t.Parallel()
	set := redistest.StartSentinelSet(t)
	replica := set.Replica.Client()
	if replica.Set(t.Context(), "k", "v", 0).Err() == nil {
		t.Fatal("the replica took a write before the failover")
	}
	set.Failover()
	must(t, set.Master.Client().Set(t.Context(), "k", "v", 0))
}
