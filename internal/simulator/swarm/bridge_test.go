package swarm

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha1"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/testkit/redistest"
)

// A bridge lets clients in a synctest bubble use a real Redis server.
//
// A goroutine that waits on a socket stops the bubble's clock. That suits a command,
// which then takes no simulated time, but a subscriber would stop it for ever. So
// clients get in-memory connections, and the bridge forwards their commands over
// one real connection. That one subscribes to every channel, and the messages that
// arrive among its replies are passed on to the clients that want them.
//
// Redis's own clock is of no use here. Scripts, and the commands that involve
// time, run behind [simulatedClock].
type bridge struct {
	t *testing.T

	mu          sync.Mutex
	server      net.Conn
	replies     *bufio.Reader
	scripts     map[string]string                 // by SHA-1
	subscribers map[string]map[chan<- []byte]bool // the clients' outboxes, by channel
}

// simulatedClock is put before a script. It takes the time, in microseconds, from
// the last argument, and gives the script a redis.call that goes by it. Expiry times
// are kept in a sorted set, where only a later expiry time replaces one.
const simulatedClock = `
local now, call = tonumber(table.remove(ARGV)), redis.call
local function expire(key, amount, unit)
	return call('ZADD', 'expiries', string.format('%.0f', now + amount * unit), key)
end
local units = {EXPIRE = 1e6, PEXPIRE = 1e3, EX = 1e6, PX = 1e3}
local redis = {pcall = redis.pcall, error_reply = redis.error_reply, call = function(name, ...)
	local args = {...}
	name = name:upper()
	if name == 'TIME' then
		return {tostring(math.floor(now / 1e6)), tostring(now % 1e6)}
	elseif units[name] then
		expire(args[1], args[2], units[name])
		return call('EXISTS', args[1])
	elseif name == 'SET' and args[3] and units[args[3]:upper()] then
		local set = call(name, args[1], args[2], unpack(args, 5))
		if set then expire(args[1], args[4], units[args[3]:upper()]) end
		return set
	elseif name == 'XADD' then
		for i, arg in ipairs(args) do
			if arg == '*' then args[i] = string.format('%.0f-*', math.floor(now / 1e3)) break end
		end
	end
	return call(name, unpack(args))
end}
`

const deleteExpired = `
for _, key in ipairs(redis.call('ZRANGEBYSCORE', 'expiries', 0, ARGV[1])) do
	redis.call('DEL', key)
	redis.call('ZREM', 'expiries', key)
end`

// bridgedClient empties the Redis behind server, and returns a client of it for
// use in t's bubble.
func bridgedClient(t *testing.T, server net.Conn) *redis.Client {
	b := &bridge{t: t, server: server, replies: bufio.NewReader(server), scripts: map[string]string{}, subscribers: map[string]map[chan<- []byte]bool{}}
	// Version 3 of the protocol lets a subscriber go on sending commands.
	b.forward([][]string{{"HELLO", "3"}, {"FLUSHALL"}})
	b.send([]string{"PSUBSCRIBE", "*"})
	client := redis.NewClient(&redis.Options{
		Addr:     server.RemoteAddr().String(), // The client would look up a host name, which a bubble cannot.
		Protocol: 3, PoolSize: 1000, MaxRetries: -1,
		Dialer: func(context.Context, string, string) (net.Conn, error) {
			near, far := net.Pipe()
			go b.serve(far)
			return near, nil
		},
	})
	t.Cleanup(func() { client.Close() })
	return client
}

// serve answers one client until it leaves.
func (b *bridge) serve(conn net.Conn) {
	outbox := make(chan []byte, 1024)
	go func() {
		for data := range outbox {
			_, _ = conn.Write(data) // It fails only if the client has left.
		}
	}()
	defer close(outbox)
	defer b.leave(outbox)
	var pipeline [][]string
	for r := bufio.NewReader(conn); ; {
		command, err := readValue(r, new(bytes.Buffer))
		if err != nil {
			return
		}
		if pipeline = append(pipeline, command); r.Buffered() == 0 {
			b.answer(pipeline, outbox)
			pipeline = nil
		}
	}
}

func (b *bridge) leave(outbox chan<- []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, outboxes := range b.subscribers {
		delete(outboxes, outbox)
	}
}

// answer replies to a pipeline. A subscriber's commands come one at a time.
func (b *bridge) answer(pipeline [][]string, outbox chan<- []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	name := strings.ToLower(pipeline[0][0])
	if name != "subscribe" && name != "unsubscribe" {
		outbox <- b.forward(pipeline)
		return
	}
	for _, channel := range pipeline[0][1:] {
		if b.subscribers[channel] == nil {
			b.subscribers[channel] = map[chan<- []byte]bool{}
		}
		b.subscribers[channel][outbox] = name == "subscribe"
		outbox <- fmt.Appendf(nil, ">3\r\n+%s\r\n+%s\r\n:1\r\n", name, channel)
	}
}

// forward runs commands on the server, publishes what they publish, and returns
// their replies.
func (b *bridge) forward(commands [][]string) (replies []byte) {
	now := strconv.FormatInt(time.Now().UnixMicro(), 10)
	batch := [][]string{{"EVAL", deleteExpired, "0", now}}
	for _, command := range commands {
		batch = append(batch, b.onSimulatedClock(command, now))
	}
	// By the time that the PING is answered, every message has arrived.
	b.send(append(batch, []string{"PING"})...)
	for i := 0; i <= len(batch); {
		var raw bytes.Buffer
		items, err := readValue(b.replies, &raw)
		switch {
		case err != nil:
			b.t.Errorf("reading from Redis: %v", err)
			return nil
		case raw.Bytes()[0] == '>':
			b.publish(items)
			continue
		case i > 0 && i < len(batch):
			replies = append(replies, raw.Bytes()...)
		}
		i++
	}
	return replies
}

// onSimulatedClock rewrites a command that may depend on the time.
func (b *bridge) onSimulatedClock(command []string, now string) []string {
	switch strings.ToUpper(command[0]) {
	case "EVAL":
		b.scripts[fmt.Sprintf("%x", sha1.Sum([]byte(command[1])))] = command[1]
		return slices.Concat([]string{"EVAL", simulatedClock + command[1]}, command[2:], []string{now})
	case "EVALSHA": // Redis knows no script by its first form, so it asks for an unknown one.
		if script, ok := b.scripts[command[1]]; ok {
			return slices.Concat([]string{"EVAL", simulatedClock + script}, command[2:], []string{now})
		}
	case "TIME", "SET", "EXPIRE", "PEXPIRE", "XADD":
		return slices.Concat([]string{"EVAL", simulatedClock + "return redis.call(unpack(ARGV))", "0"}, command, []string{now})
	}
	return command
}

// publish passes on a push from the server, if it is a message.
func (b *bridge) publish(push []string) {
	if push[0] != "pmessage" {
		return
	}
	message := appendStrings(nil, '>', []string{"message", push[2], push[3]})
	for outbox, subscribed := range b.subscribers[push[2]] {
		if subscribed {
			outbox <- message
		}
	}
}

func (b *bridge) send(commands ...[]string) {
	var data []byte
	for _, command := range commands {
		data = appendStrings(data, '*', command)
	}
	if _, err := b.server.Write(data); err != nil {
		b.t.Errorf("writing to Redis: %v", err)
	}
}

// appendStrings appends an array or a push in Redis's protocol.
func appendStrings(data []byte, kind byte, items []string) []byte {
	data = fmt.Appendf(data, "%c%d\r\n", kind, len(items))
	for _, item := range items {
		data = fmt.Appendf(data, "$%d\r\n%s\r\n", len(item), item)
	}
	return data
}

// readValue copies one value in Redis's protocol to raw, and returns the bulk
// strings in it.
func readValue(r *bufio.Reader, raw *bytes.Buffer) (items []string, _ error) {
	for pending := 1; pending > 0; pending-- {
		line, err := r.ReadSlice('\n')
		if err != nil {
			return nil, err
		}
		raw.Write(line)
		n, _ := strconv.Atoi(string(line[1 : len(line)-2])) // For the kinds below, a length.
		switch line[0] {
		case '*', '>', '~':
			pending += n
		case '%':
			pending += 2 * n
		case '$', '=':
			if n < 0 {
				continue // It is nil.
			}
			item := make([]byte, n+2)
			if _, err := io.ReadFull(r, item); err != nil {
				return nil, err
			}
			raw.Write(item)
			items = append(items, string(item[:n]))
		}
	}
	return items, nil
}

func TestBridgeKeepsSimulatedTimeAndPassesMessagesOn(t *testing.T) {
	rig{redistest.Start(t, redistest.Options{})}.bubble(t, func(t *testing.T, client *redis.Client) {
		ctx := t.Context()
		subscription := client.Subscribe(ctx, "news")
		defer subscription.Close()
		messages := subscription.Channel()

		client.Set(ctx, "key", "value", time.Hour)
		time.Sleep(time.Hour - time.Second)
		if got := client.Get(ctx, "key").Val(); got != "value" {
			t.Errorf("just before it expires, the key holds %q", got)
		}
		time.Sleep(time.Second)
		if client.Exists(ctx, "key").Val() != 0 {
			t.Error("the key has outlived its hour")
		}
		if got, err := client.Time(ctx).Result(); err != nil || !got.Equal(time.Now()) {
			t.Errorf("TIME = %v, %v; want %v", got, err, time.Now())
		}
		id := client.XAdd(ctx, &redis.XAddArgs{Stream: "log", Values: []any{"a", "b"}}).Val()
		if want := fmt.Sprint(time.Now().UnixMilli(), "-0"); id != want {
			t.Errorf("a stream's entry has the id %q, want %q", id, want)
		}
		client.Eval(ctx, `return redis.call('PUBLISH', 'news', ARGV[#ARGV])`, nil, "hello")
		if m := <-messages; m.Payload != "hello" {
			t.Errorf("the subscriber got %q, want hello", m.Payload)
		}
	})
}
