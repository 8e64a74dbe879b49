package memory_test

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/weir/weir/internal/memory"
)

func TestReservationsShareOneBudget(t *testing.T) {
	budget := memory.NewBudget(100)
	a, b := budget.Reserve(), budget.Reserve()
	if !a.Resize(60) || b.Resize(41) || !b.Resize(40) || a.Grow(1) {
		t.Fatal("the budget does not end at exactly 100 bytes")
	}
	a.Release()
	if !b.Grow(60) || b.Grow(1) {
		t.Error("releasing did not give back exactly 60 bytes")
	}
}

func TestReadAllLosesNothingOfABodyThatDoesNotFit(t *testing.T) {
	text := strings.Repeat("0123456789", 1000)
	for name, c := range map[string]struct {
		budget, length int64
		limit          int
		want           error
	}{
		"exactly at the limit":    {1 << 20, -1, len(text), nil},
		"over the limit":          {1 << 20, -1, len(text) - 1, memory.ErrTooLarge},
		"declared over the limit": {1 << 20, int64(len(text)), 100, memory.ErrTooLarge},
		"over the budget":         {5000, -1, 1 << 20, memory.ErrFull},
	} {
		body, r := strings.NewReader(text), memory.NewBudget(c.budget).Reserve()
		read, err := r.ReadAll(body, c.length, c.limit)
		rest, _ := io.ReadAll(body)
		if !errors.Is(err, c.want) || string(read)+string(rest) != text {
			t.Errorf("%s: read %d bytes and left %d, with error %v, want %v", name, len(read), len(rest), err, c.want)
		}
	}
}

func TestMemoryFollowsWhatHasComeAndNotWhatIsDeclared(t *testing.T) {
	const declared = 64 << 20
	budget := memory.NewBudget(16 << 20)
	for i := range 16 {
		r := budget.Reserve()
		data, err := r.ReadAll(io.MultiReader(strings.NewReader("x"), iotest.ErrReader(io.ErrNoProgress)), declared, declared)
		if !errors.Is(err, io.ErrNoProgress) || cap(data) > 1<<20 {
			t.Fatalf("upload %d: %v, with %d bytes set aside", i, err, cap(data))
		}
	}
}

func TestWorkWaitsForRoomAndGivesItBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := memory.NewBudget(100)
		held, own := budget.Reserve(), budget.Reserve()
		held.Resize(60)
		brief, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := own.Work(brief, 50, func() int { return 0 }); !errors.Is(err, memory.ErrFull) {
			t.Errorf("got %v", err)
		}
		time.AfterFunc(time.Minute, held.Release)
		other, hadRoom := budget.Reserve(), true
		err := own.Work(t.Context(), 50, func() int {
			hadRoom = other.Resize(51)
			return 10
		})
		if err != nil || hadRoom || other.Resize(91) || !other.Resize(90) {
			t.Errorf("got %v; during the work there was room: %v", err, hadRoom)
		}
	})
}
