package compat

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testkit/redistest"
	"github.com/weir/weir/weirredis"
)

const released = "testdata/released/v1"

func readFile(t *testing.T, path ...string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	check(t, err)
	return data
}

// printedAt returns when the released command printed the status of a store.
func printedAt(t *testing.T, store string) time.Time {
	var status struct{ Time time.Time }
	check(t, json.Unmarshal(readFile(t, released, store+"-status.json"), &status))
	return status.Time
}

// drift is how far the numbers that change with time may move while a test runs.
var drift = map[string]float64{"open_seconds": 20, "remaining": 0.1}

// isLocalTime reports whether a time is given by this machine's clock, not the store's.
func isLocalTime(path string) bool {
	return strings.HasSuffix(path, ".retry_at") || strings.HasSuffix(path, ".last_used")
}

func sameTime(got, old any, shift time.Duration) bool {
	a, errA := time.Parse(time.RFC3339, fmt.Sprint(got))
	b, errB := time.Parse(time.RFC3339, fmt.Sprint(old))
	return errA == nil && errB == nil && a.Sub(b.Add(shift)).Abs() < 20*time.Second
}

// includes fails unless got has everything that old has. It may have gained keys. shift
// is how far this machine's clock is ahead of the store's.
func includes(t *testing.T, path string, got, old any, shift time.Duration) {
	t.Helper()
	switch old := old.(type) {
	case map[string]any:
		object, _ := got.(map[string]any)
		for key := range old {
			includes(t, path+"."+key, object[key], old[key], shift)
		}
		return
	case []any:
		if list, _ := got.([]any); len(list) == len(old) {
			for i := range old {
				includes(t, fmt.Sprint(path, ".", i), list[i], old[i], shift)
			}
			return
		}
	case float64:
		if n, ok := got.(float64); ok && math.Abs(n-old) <= drift[filepath.Ext(path)[1:]] {
			return
		}
	default:
		if got == old || path == "status.time" || isLocalTime(path) && sameTime(got, old, shift) {
			return
		}
	}
	t.Errorf("%s:\n got %v\nwant %v", path, got, old)
}

// checkPrinted compares the status and the events with what the released command printed.
func (p *process) checkPrinted(store string) {
	compare := func(name string, today any, printed []byte) {
		var got, old any
		text, err := json.Marshal(today)
		check(p.t, errors.Join(err, json.Unmarshal(text, &got), json.Unmarshal(printed, &old)))
		includes(p.t, name, got, old, time.Since(printedAt(p.t, store)))
	}
	compare("status", p.StatusSince(time.Hour), readFile(p.t, released, store+"-status.json"))
	lines := bytes.TrimSpace(readFile(p.t, released, store+"-events.json"))
	compare("events", p.Events(), fmt.Appendf(nil, "[%s]", bytes.ReplaceAll(lines, []byte("\n"), []byte(","))))
	want(p.t, "warnings", "", p.warnings.String())
}

// checkReleasedCalls finds the stored facts by today's keys, which a listing does not.
func (p *process) checkReleasedCalls() {
	const request = `{"model": "big", "messages": [{"role": "user", "content": "Where is Madrid?"}]}` // spaced as it was then
	outcome, body := p.outcome(p.client.Post(p.url+"/chat/completions", "application/json", strings.NewReader(request)))
	want(p.t, "a cached answer", "stale true", outcome, strings.Contains(body, "In Spain."))
	outcome, _ = p.ask("held", "Hello?")
	want(p.t, "a held model", "circuit_open", outcome)
	big := p.big(p.Status())
	want(p.t, "calls and attempts, old and new", "8 7", big.Calls, big.Attempts)
}

// openTogether has several processes open and close the same state at once.
func openTogether(t *testing.T, where weir.Options) {
	var all sync.WaitGroup
	for range 4 {
		all.Go(func() {
			w, err := weir.Open(where)
			if err == nil {
				err = w.Close()
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
}

func TestReleasedFolderOpensWhole(t *testing.T) {
	c, dir, before := loadConfig(t, released), unpack(t, released), unpack(t, released)
	draft := filepath.Join(dir, ".state-v2.new-1") // A process was killed while importing.
	check(t, os.WriteFile(draft, []byte("weir state v2\n"), 0o600))
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(printedAt(t, "folder")))
		openTogether(t, weir.Options{State: dir})
		p := start(t, c, weir.Options{State: dir})
		p.checkPrinted("folder")
		p.checkReleasedCalls()
	})

	if _, err := os.Stat(draft); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the abandoned draft: %v", err)
	}
	check(t, fs.WalkDir(os.DirFS(before), ".", func(name string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() && !bytes.Equal(readFile(t, dir, name), readFile(t, before, name)) {
			t.Errorf("%s has changed", name) // The gateway's token is among these.
		}
		return err
	}))
}

func TestReleasedFolderIsImportedOnce(t *testing.T) {
	c, dir := loadConfig(t, released), unpack(t, released)
	p := start(t, c, weir.Options{State: dir})
	want(t, "holds at first", "1", len(p.Status().Holds))
	check(t, errors.Join(p.Close(), os.Remove(filepath.Join(dir, "state-v2"))))
	want(t, "holds once the state is deleted", "0", len(start(t, c, weir.Options{State: dir}).Status().Holds))
}

// pastRedis is a client's hook that makes Redis's clock read as it did when the
// fixture was printed, and that can cut the client off as if its process were killed.
type pastRedis struct {
	now       time.Time
	pipelines atomic.Int64 // how many more get through
}

func (*pastRedis) DialHook(next redis.DialHook) redis.DialHook { return next }

func (h *pastRedis) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		err := next(ctx, cmd)
		if script, ok := cmd.(*redis.Cmd); ok && err == nil && strings.Contains(fmt.Sprint(cmd.Args()), ":probe") {
			reply := script.Val().([]any)
			reply[0], reply[1] = fmt.Sprint(h.now.Unix()), fmt.Sprint(h.now.Nanosecond()/1000)
		}
		return err
	}
}

func (h *pastRedis) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		if h.pipelines.Add(-1) < 0 {
			return errors.New("killed")
		}
		return next(ctx, cmds)
	}
}

func pastStore(t *testing.T, server *redistest.Server, pipelines int64) weir.Options {
	hook := &pastRedis{now: printedAt(t, "redis")}
	hook.pipelines.Store(pipelines)
	client := redis.NewClient(server.ClientOptions())
	t.Cleanup(func() { client.Close() })
	check(t, client.Ping(t.Context()).Err()) // Connecting takes pipelines of its own.
	client.AddHook(hook)
	return weir.Options{Store: weirredis.New(client, weirredis.Options{Timeout: 10 * time.Second})}
}

// restore runs the commands in redis.txt, which has one on each line, in quoted words.
func restore(t *testing.T, client *redis.Client) {
	for line := range strings.Lines(string(readFile(t, released, "redis.txt"))) {
		var args []any
		for quoted := range strings.FieldsSeq(line) {
			word, err := strconv.Unquote(quoted)
			check(t, err)
			args = append(args, word)
		}
		check(t, client.Do(t.Context(), args...).Err())
	}
}

func v1Keys(t *testing.T, client *redis.Client) map[string]any {
	all := map[string]any{}
	for _, key := range client.Keys(t.Context(), "weir:v1:*").Val() {
		all[key] = client.Dump(t.Context(), key).Val()
		if fields, err := client.HGetAll(t.Context(), key).Result(); err == nil {
			all[key] = fields // A large hash is dumped in no fixed order.
		}
	}
	return all
}

func TestReleasedRedisOpensWhole(t *testing.T) {
	c, server := loadConfig(t, released), redistest.Start(t, redistest.Options{})
	client := server.Client()
	// The import takes ten pipelines, and a first process dies at some point in it.
	for _, pipelines := range []int64{0, 3, 6, 9} {
		t.Run(fmt.Sprint("killed after ", pipelines), func(t *testing.T) {
			server.Flush()
			restore(t, client)
			before := v1Keys(t, client)
			killed := start(t, c, pastStore(t, server, pipelines))
			check(t, killed.Close())
			want(t, "the first process failed", "true", strings.Contains(killed.warnings.String(), "killed"))

			where := pastStore(t, server, math.MaxInt64)
			openTogether(t, where)
			p := start(t, c, where)
			p.checkPrinted("redis")
			p.checkReleasedCalls()
			want(t, "the v1 keys are as they were", "true", reflect.DeepEqual(v1Keys(t, client), before))

			// Neither a later process nor one that is slow to import undoes a change.
			p.Reset("main/held")
			check(t, p.Close())
			want(t, "holds at the next start", "0", len(start(t, c, where).Status().Holds))
			check(t, client.Del(t.Context(), "weir:v2:{imported}").Err())
			s := start(t, c, where).Status()
			want(t, "holds and calls after a second import", "0 8", len(s.Holds), p.big(s).Calls)
		})
	}
}
