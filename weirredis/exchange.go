package weirredis

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/policy/queue"
)

const (
	// heartbeatEvery is the longest that a process with an entry goes without writing it.
	// Redis removes an entry that has not been written for entryTTL. In a long queue, both
	// are longer by the cell's slack.
	heartbeatEvery = queue.ShortestSilence
	entryTTL       = 2500 * time.Millisecond
	// peerTTL is how long a process that has written to a record counts as using it.
	peerTTL = time.Minute
	// maxChanges bounds how many names of changed and removed parts Redis keeps for a record.
	maxChanges = 1024
)

// recordKeys returns the keys that hold the record of the cell at key. protocol.go
// describes them.
func recordKeys(key string) []string {
	return []string{partsKey(key), sibling(key, "changes"), sibling(key, "heartbeats"), sibling(key, "peers"), sibling(key, "reserved")}
}

func partsKey(key string) string { return sibling(key, "parts") }

// request is what a process sends to exchangeScript. With only since, it is a read.
type request struct {
	// since is the number of the last write that the process has seen.
	since uint64
	// changes are written, and each entry among them counts as a heartbeat.
	changes parts
	// slack is how much longer than usual those heartbeats last.
	slack time.Duration
	// expected is the head that the record must have, if changes holds a new one.
	expected string
	// reserve is for how long the process gets the next swap, if it loses this one.
	reserve time.Duration
	// followers replaces their list, unless the writer has missed a write and is not swapping.
	followers string
	// broadcasts sends the changes to every process, and not only to the followers.
	broadcasts bool
	// joins counts the process among the peers.
	joins bool
}

// exchangeScript is the one way in which a record is read or changed in Redis: see
// protocol.go. Its reply is described at decodeReply.
//
// Lua hashes every byte of each string that it makes, which is much of the script's cost. So
// the reply is a list of the parts as Redis gave them, and only a message is packed.
var exchangeScript = redis.NewScript(fmt.Sprintf(`
local HEAD, ENTRY, FOLLOWERS, PEERS = %q, %q, %q, %q
local KEY_TTL, ENTRY_TTL, PEER_TTL, MAX_CHANGES = '%d', %d, %d, %d`,
	headPart, entryPart, followersPart, peersPart,
	int(keyTTL.Seconds()), entryTTL.Milliseconds(), peerTTL.Milliseconds(), maxChanges) + `
local parts, changes, heartbeats, peers, reserved = unpack(KEYS)
local channel, process, now, since = ARGV[1], ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4])
local expected, reserve, newFollowers, broadcasts, joins, slack = unpack(ARGV, 5, 10)
local offered = {}
for i = 11, #ARGV, 2 do
	offered[ARGV[i]] = ARGV[i + 1]
end
local last, head, followers = unpack(redis.call('HMGET', parts, 'number', HEAD, FOLLOWERS))
last, followers = tonumber(last) or 0, followers or ''
local whole = since == 0 or since > last

-- Redis would print a number as a float, which is slow.
local function text(integer)
	return string.format('%d', integer)
end

-- A swap needs the head that it expects, and no reservation by another process.
local taken = true
if offered[HEAD] then
	local holder = redis.call('GET', reserved)
	taken = (head or '') == expected and (not holder or holder == process)
	if taken and holder then
		redis.call('DEL', reserved)
	elseif not taken and not holder and reserve ~= '0' then
		redis.call('SET', reserved, process, 'PX', reserve)
	end
end
if not taken then
	offered = {}
end

-- Gather what is to change: the offer, the entries that have lapsed, and the two lists.
local changed = {}
for name, part in pairs(offered) do
	local isEntry = name:sub(1, 1) == ENTRY
	if isEntry and part == '' then
		redis.call('ZREM', heartbeats, name)
	elseif isEntry and redis.call('ZADD', heartbeats, text(now + slack), name) == 1 then
		redis.call('EXPIRE', heartbeats, KEY_TTL)
	end
	if not isEntry or part ~= (redis.call('HGET', parts, name) or '') then
		changed[name] = part
	end
end
for _, name in ipairs(redis.call('ZRANGEBYSCORE', heartbeats, '0', text(now - ENTRY_TTL))) do
	redis.call('ZREM', heartbeats, name)
	changed[name] = ''
end
if next(offered) and (offered[HEAD] or since == last) and newFollowers ~= followers then
	changed[FOLLOWERS], followers = newFollowers, newFollowers
end
if joins == '1' then
	redis.call('ZADD', peers, now, process)
	redis.call('EXPIRE', peers, PEER_TTL / 1000)
end
if joins == '1' or whole and head then
	redis.call('ZREMRANGEBYSCORE', peers, 0, now - PEER_TTL)
	local count = tostring(redis.call('ZCARD', peers))
	changed[PEERS] = count ~= redis.call('HGET', parts, PEERS) and count or nil
end

-- Write it. A new record takes its number from the clock, to stay above any that was lost.
local number = last
if next(changed) then
	number = last == 0 and now * 1000 or last + 1
	local score = text(number)
	local fields, scores = {'number', score}, {}
	for name, part in pairs(changed) do
		if part == '' then
			redis.call('HDEL', parts, name)
		else
			fields[#fields + 1], fields[#fields + 2] = name, part
		end
		scores[#scores + 1], scores[#scores + 2] = score, name
	end
	redis.call('HSET', parts, unpack(fields))
	redis.call('EXPIRE', parts, KEY_TTL)
	if last == 0 or not redis.call('ZSCORE', changes, 'floor') or
		redis.call('ZADD', changes, unpack(scores)) > 0 and redis.call('ZCARD', changes) > MAX_CHANGES then
		redis.call('DEL', changes)
		redis.call('ZADD', changes, score, 'floor')
		redis.call('EXPIRE', changes, KEY_TTL)
	end
end

local size = math.max(redis.call('HLEN', parts) - 1, 0)
local function deltaHeader(from)
	return struct.pack('>I8I8I4', from, number, size)
end

-- Tell the others. The user may have no channels, so errors are ignored.
if number ~= last and (broadcasts == '1' and taken or followers ~= '') then
	local items = {deltaHeader(last == 0 and number - 1 or last)}
	for name, part in pairs(changed) do
		items[#items + 1] = struct.pack('<I2c0I2', #name, name, #part)
		items[#items + 1] = part
	end
	local message = table.concat(items)
	if broadcasts == '1' and taken then
		redis.pcall('PUBLISH', channel, message)
	else
		for id in followers:gmatch(('.'):rep(#process)) do
			if id ~= process then
				redis.pcall('PUBLISH', channel .. ':' .. id, message)
			end
		end
	end
end

-- Reply with all that the process lacks. The head is always there, to check its copy by.
-- The list of changes is of no use if it is gone, or if it begins after the process's base.
local reply = {HEAD, offered[HEAD] or head or ''}
if not whole and since < number then
	local names, n = redis.call('ZRANGEBYSCORE', changes, text(since + 1), '+inf'), #reply
	whole = #names == 0 or names[1] == 'floor'
	for i, part in ipairs(whole and {} or redis.call('HMGET', parts, unpack(names))) do
		if not offered[names[i]] and names[i] ~= HEAD then
			reply[n + 1], reply[n + 2], n = names[i], part or '', n + 2
		end
	end
end
if whole then
	reply = redis.call('HGETALL', parts)
	local evicted = redis.call('EXISTS', heartbeats) == 0
	for i = 1, evicted and #reply or 0, 2 do
		if reply[i]:sub(1, 1) == ENTRY then -- It would otherwise never lapse.
			redis.call('ZADD', heartbeats, text(now + slack), reply[i])
			redis.call('EXPIRE', heartbeats, KEY_TTL)
		end
	end
end
reply[#reply + 1] = deltaHeader(whole and 0 or since)
reply[#reply + 1] = taken and 'taken' or 'lost'
return reply`)

// reply is the result of exchangeScript.
type reply struct {
	taken bool
	delta
}

// decodeReply reads what exchangeScript returns: the name and the content of each part that
// the process has not seen, then the header of their delta, and last "taken" or "lost".
func decodeReply(items []string) (r reply, ok bool) {
	if len(items) < 2 || len(items)%2 != 0 {
		return r, false
	}
	unseen, header, verdict := items[:len(items)-2], items[len(items)-2], items[len(items)-1]
	if r.delta, ok = decodeDelta(header); !ok {
		return r, false
	}
	for pair := range slices.Chunk(unseen, 2) {
		r.changes[pair[0]] = pair[1]
	}
	delete(r.changes, "number") // It is in the same hash, but is no part.
	r.taken = verdict == "taken"
	return r, true
}

// send adds r, for the cell at key, to a pipeline. eval is [redis.Script.Eval] or
// [redis.Script.EvalSha].
func (p *process) send(ctx context.Context, pipe redis.Pipeliner, eval evaluator, key string, r *request) *redis.Cmd {
	args := []any{
		key, hexID(p.id), time.Duration(p.now()).Milliseconds(), r.since,
		r.expected, r.reserve.Milliseconds(), r.followers, r.broadcasts, r.joins, r.slack.Milliseconds(),
	}
	for name, part := range r.changes {
		args = append(args, name, part)
	}
	return eval(ctx, pipe, recordKeys(key), args...)
}

type evaluator func(context.Context, redis.Scripter, []string, ...any) *redis.Cmd

// exchange sends a request for the cell at each key, all in one round trip.
func (p *process) exchange(timeout time.Duration, requests map[string]*request) (map[string]reply, error) {
	var anyKey string
	for anyKey = range requests {
		break
	}
	// A full Redis has the function run again, and a request that was answered must not be repeated.
	replies := make(map[string]reply, len(requests))
	return ask(p.link, anyKey, timeout, func(ctx context.Context) (map[string]reply, error) {
		err := p.exchangeBy(ctx, exchangeScript.EvalSha, requests, replies)
		if redis.HasErrorPrefix(err, "NOSCRIPT") {
			err = p.exchangeBy(ctx, exchangeScript.Eval, requests, replies)
		}
		return replies, err
	})
}

// exchangeBy sends the requests that have no reply yet, and adds to replies.
func (p *process) exchangeBy(ctx context.Context, eval evaluator, requests map[string]*request, replies map[string]reply) error {
	cmds := map[string]*redis.Cmd{}
	_, err := p.client.Pipelined(ctx, func(pipe redis.Pipeliner) error {
		for key, r := range requests {
			if _, done := replies[key]; !done {
				cmds[key] = p.send(ctx, pipe, eval, key, r)
			}
		}
		// In a Cluster the report is likely to be on another node, which a call must not wait for.
		if _, isCluster := p.client.(*redis.ClusterClient); !isCluster {
			p.sendReport(ctx, pipe)
		}
		return nil
	})
	for key, cmd := range cmds {
		items, _ := cmd.StringSlice() // If there are none, err says why not.
		if r, ok := decodeReply(items); ok {
			replies[key] = r
		}
	}
	if err == nil && len(replies) < len(requests) {
		err = errors.New("a script's reply is malformed")
	}
	return err
}

// read brings cells up to date, in one round trip.
func (p *process) read(cells ...*cell) error {
	if len(cells) == 0 {
		return nil
	}
	requests, bases := map[string]*request{}, make([]uint64, len(cells))
	for i, c := range cells {
		c.mu.Lock()
		requests[c.name], bases[i] = &request{since: c.since(), slack: c.slack}, c.base.number
		c.mu.Unlock()
	}
	replies, err := p.exchange(p.bulk(), requests)
	if err != nil {
		return err
	}
	for i, c := range cells {
		c.receiveReply(replies[c.name].delta, bases[i])
	}
	return nil
}
