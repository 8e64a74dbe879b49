package weirredis_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/cache"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/state/backend"
	"github.com/weir/weir/internal/testkit/redistest"
	"github.com/weir/weir/internal/testkit/storetest"
)

// warnings is a log that keeps what is said about Redis.
type warnings struct {
	mu    sync.Mutex
	lines []string
}

func (w *warnings) Write(line []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if bytes.Contains(line, []byte("Redis")) {
		w.lines = append(w.lines, string(line))
	}
	return len(line), nil
}

func (w *warnings) logger() *slog.Logger { return slog.New(slog.NewTextHandler(w, nil)) }

// want checks that there has been one line for each of texts, and no other.
func (w *warnings) want(t *testing.T, texts ...string) {
	t.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	if !slices.EqualFunc(w.lines, texts, strings.Contains) {
		t.Errorf("the log has %q, want lines with %q", w.lines, texts)
	}
}

// asUser gives server a user with these ACL rules, and returns the URL for it.
func asUser(t *testing.T, server *redistest.Server, rules string) string {
	t.Helper()
	command := []any{"ACL", "SETUSER", "limited", "on", ">pw", "resetchannels"}
	for rule := range strings.FieldsSeq(rules) {
		command = append(command, rule)
	}
	if err := server.Client().Do(t.Context(), command...).Err(); err != nil {
		t.Fatal(err)
	}
	return "redis://limited:pw@" + server.Addr() + "?" + longTimeout
}

func openLogged(t *testing.T, url string) (*weir.Weir, *warnings) {
	t.Helper()
	log := new(warnings)
	w, err := weir.Open(weir.Options{Store: parse(t, url), Logger: log.logger()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { w.Close() })
	return w, log
}

func TestRestrictedUserIsToldOnceAndKeepsItsCaps(t *testing.T) {
	t.Parallel()
	for rules, want := range map[string][]string{
		"~* +@all":                          {"may not publish"},
		"~* &* +@all -@pubsub":              {"may not publish"},
		"~* &* +@all -@stream":              {"may not use streams"},
		"~weir:* &weir:* +@all -@dangerous": nil,
	} {
		t.Run(rules, func(t *testing.T) {
			t.Parallel()
			url := asUser(t, redistest.Start(t, redistest.Options{}), rules)
			first, log := openLogged(t, url)
			all := append(swarm(t, 3, url), first)
			if err := do(t.Context(), first, hourly(10), succeed); err != nil {
				t.Fatal(err)
			}
			if sent := 1 + drain(t, all, hourly(10)); sent != 10 {
				t.Errorf("%d calls left under a cap of 10", sent)
			}
			if _, err := first.Trip("d", time.Hour); err != nil { // It is an event.
				t.Fatal(err)
			}
			storetest.Eventually(t, "every call is counted", func() bool { return calls(first) == 14 })
			log.want(t, want...)
		})
	}
}

func TestUserWithNoChannelsObeysATripMadeWhileItWasIdle(t *testing.T) {
	t.Parallel()
	all := swarm(t, 2, asUser(t, redistest.Start(t, redistest.Options{}), "~* +@all"))
	call := func(name string) error {
		_, err := weir.Do(t.Context(), all[0].Dependency(name, weir.Policy{}), func(context.Context) (int, error) { return 0, nil })
		return err
	}
	const n = 10 // More than go on being read while they are idle.
	for i := range n {
		if err := call("d" + strconv.Itoa(i)); err != nil {
			t.Fatal(err)
		}
	}
	time.Sleep(3500 * time.Millisecond)
	if _, err := all[1].Trip("d*", time.Hour); err != nil {
		t.Fatal(err)
	}
	time.Sleep(2500 * time.Millisecond)
	for i := range n {
		if err := call("d" + strconv.Itoa(i)); !errors.Is(err, weir.ErrOpen) {
			t.Errorf("call %d: %v", i, err)
		}
	}
}

func TestUserWhoMayNotWriteIsToldOnce(t *testing.T) {
	t.Parallel()
	w, log := openLogged(t, asUser(t, redistest.Start(t, redistest.Options{}), "~* &* +@all -hset"))
	for range 10 {
		if err := do(t.Context(), w, weir.Policy{}, succeed); err != nil {
			t.Fatal(err)
		}
		time.Sleep(100 * time.Millisecond) // Redis is tried again four times a second.
	}
	log.want(t, "hset")
}

func TestAnswersThatFillRedisCostOnlyTheOldestAnswers(t *testing.T) {
	t.Parallel()
	for _, rules := range []string{"~* &* +@all", "~* &* +@all -info"} {
		t.Run(rules, func(t *testing.T) {
			t.Parallel()
			server, log := redistest.Start(t, redistest.Options{}), new(warnings)
			if err := server.Client().ConfigSet(t.Context(), "maxmemory", "8mb").Err(); err != nil {
				t.Fatal(err)
			}
			s, answers := backend.Connect(parse(t, asUser(t, server, rules)), log.logger())
			defer s.Close()
			replica := state.NewReplica(s, s.Cell(state.ID{Upstream: "up"}))
			const n = 200
			for i := range n {
				key := cache.NewKey(strconv.Itoa(i))
				if err := answers.Put(key, make([]byte, 100<<10), time.Hour); err != nil {
					t.Fatalf("answer %d: %v", i, err)
				}
				replica.Update(storetest.Bump)
			}
			_, hasFirst := answers.Get(cache.NewKey("0"), time.Hour)
			if _, hasLast := answers.Get(cache.NewKey(strconv.Itoa(n-1)), time.Hour); hasFirst || !hasLast {
				t.Errorf("has the first answer: %v; the last: %v", hasFirst, hasLast)
			}

			// A process that starts on a Redis that is over its limit makes room too.
			if err := server.Client().ConfigSet(t.Context(), "maxmemory", "3mb").Err(); err != nil {
				t.Fatal(err)
			}
			other, _ := backend.Connect(parse(t, asUser(t, server, rules)), log.logger())
			defer other.Close()
			if got := storetest.Bumps(other, other.Cell(state.ID{Upstream: "up"})); got != n {
				t.Errorf("Redis has %d of %d changes", got, n)
			}
			log.want(t)
		})
	}
}
