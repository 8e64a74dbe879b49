package weirredis_test

import (
	"fmt"
	"log/slog"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/state/backend"
	"github.com/weir/weir/internal/testkit/redistest"
	"github.com/weir/weir/internal/testkit/storetest"
)

// Package compat imports a Redis that the released command wrote. These tests add the
// cases that such a small one lacks.

// manyV1 takes several batches to import.
const manyV1 = 600

func writeV1(t *testing.T, client redis.UniversalClient) {
	ctx := t.Context()
	_, err := client.Pipelined(ctx, func(pipe redis.Pipeliner) error {
		for i := range manyV1 {
			key := fmt.Sprintf("weir:v1:{%x}", i+1)
			pipe.HSet(ctx, key, "label", fmt.Sprintf(`{"Key":%d,"Upstream":"agent"}`, i+1), "c2", 7)
			pipe.ZAdd(ctx, "weir:v1:{book0}", redis.Z{Score: 1, Member: key})
			pipe.XAdd(ctx, &redis.XAddArgs{Stream: "weir:v1:{log3}", Values: []any{"d", i}})
		}
		pipe.Set(ctx, "weir:v1:{log0}", "not a stream", 0)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func checkImported(t *testing.T, s state.Store) {
	t.Helper()
	agents, entries := s.CounterSets(state.Agents), s.Entries(state.MinuteLog, 0)
	if len(agents) != manyV1 || len(entries) != manyV1 || agents[manyV1-1].Count(state.Retries) != 7 {
		t.Errorf("%d agents and %d entries: %v", len(agents), len(entries), s.Problem())
	}
}

func TestLargeV1StateIsImportedOnACluster(t *testing.T) {
	t.Parallel()
	addrs := redistest.StartCluster(t).Addrs()
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: addrs})
	defer client.Close()
	writeV1(t, client)
	s, _ := backend.Connect(parse(t, "redis+cluster://"+addrs[0]+"?"+longTimeout), slog.Default())
	defer s.Close()
	checkImported(t, s)
}

func TestProcessThatStartsDuringAnOutageImportsAfterIt(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, redistest.Options{})
	writeV1(t, server.Client())
	server.Freeze()
	s, _ := backend.Connect(parse(t, server.URL()+"?timeout=1s"), slog.New(slog.DiscardHandler))
	defer s.Close()
	if s.Problem() == nil {
		t.Fatal("it did not find Redis frozen")
	}
	server.Thaw()
	storetest.Eventually(t, "Redis is usable", func() bool { return s.Problem() == nil })
	checkImported(t, s)
}
