package weirredis_test

import (
	"testing"
	"time"

	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/testkit/redistest"
	"github.com/weir/weir/internal/testkit/storetest"
)

func TestRedisThatDiesAfterAListingHangsNoChange(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, redistest.Options{})
	writer, _ := join(t, server.URL())
	state.NewReplica(writer, writer.Cell(state.ID{Upstream: "up"})).Update(storetest.Bump)
	writer.Close()

	s, _ := join(t, server.URL())
	listed := s.Cells()[0]
	server.Kill()
	done := make(chan struct{})
	go func() {
		defer close(done)
		state.NewReplica(s, listed).Update(storetest.Bump)
	}()
	select {
	case <-done:
	case <-time.After(time.Minute):
		t.Fatal("the change is still being tried")
	}
}
