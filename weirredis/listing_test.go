package weirredis_test

import (
	"context"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testkit/redistest"
	"github.com/weir/weir/internal/testkit/storetest"
)

func TestIdleDependenciesAreNotReadAgainUntilTheyChange(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, redistest.Options{})
	all, client := swarm(t, 2, server.URL()+"?"+longTimeout), server.Client()
	const n = 200
	dependencies := make([]*weir.Dependency, n)
	call := func(i int) {
		if _, err := weir.Do(t.Context(), dependencies[i], func(context.Context) (int, error) { return 0, nil }); err != nil {
			t.Fatal(err)
		}
	}
	for i := range dependencies {
		dependencies[i] = all[0].Dependency(strconv.Itoa(i), weir.Policy{})
		call(i)
	}
	totalCalls := func() (sum uint64) {
		for _, d := range all[1].Status().Dependencies {
			sum += d.Calls
		}
		return sum
	}
	commands := func() int {
		count, err := strconv.Atoi(client.InfoMap(t.Context(), "stats").Item("Stats", "total_commands_processed"))
		if err != nil {
			t.Fatal(err)
		}
		return count
	}

	// Each round spans a reading of the cells in use, and has a listing by each process.
	for deadline := time.Now().Add(time.Minute); ; {
		before := commands()
		time.Sleep(1100 * time.Millisecond)
		all[0].Status()
		sum := totalCalls()
		if cost := commands() - before; cost < n/2 && sum == n {
			break
		} else if time.Now().After(deadline) {
			t.Fatalf("a round still takes %d commands, and finds %d calls", cost, sum)
		}
	}
	call(0)
	storetest.Eventually(t, "the other process lists the new call", func() bool { return totalCalls() == n+1 })

	server.Flush()
	storetest.Eventually(t, "the idle records are restored", func() bool { return len(all[1].Status().Dependencies) == n })
	runtime.KeepAlive(dependencies)
}
