package weirredis

import "github.com/redis/go-redis/v9"

// Each period of a budget has three keys on one node:
//
//	KEYS[1]  a hash of the fields below
//	KEYS[2]  a sorted set of the live reservations, by when their leases end
//	KEYS[3]  a sorted set of the processes that use it, by when they last did
//
//	limit            as the last process to reserve has it
//	spent, reserved  the balance
//	rID              the amount of a reservation that has not been settled, live or not
//	bID              the number of the last batch that a process sent after an outage
//	epoch            random; a new one shows that Redis has lost the hash
//	restored         the most that any process remembered as spent before that
//
// Any script may be sent again after a timeout, and then changes nothing more. Lua's
// numbers are floats, which hold every amount exactly (see spend.MaxAmount).

// budgetPrelude counts lapsed reservations as spent. Its arguments come before a script's
// own: the time in milliseconds, the keys' time to live, an epoch for a new hash, and the
// epoch and the amount spent that the process last saw.
const budgetPrelude = `
local hash, leases, users, now = KEYS[1], KEYS[2], KEYS[3], ARGV[1]
local function get(field) return tonumber(redis.call('HGET', hash, field)) or 0 end
local function add(field, n) redis.call('HINCRBY', hash, field, string.format('%d', n)) end

redis.call('HSETNX', hash, 'epoch', ARGV[3])
local epoch, done = redis.call('HGET', hash, 'epoch'), '1'
local forgotten = ARGV[5] - get('restored')
if ARGV[4] ~= epoch and forgotten > 0 then
	add('spent', forgotten)
	add('restored', forgotten)
end
for _, id in ipairs(redis.call('ZRANGEBYSCORE', leases, '-inf', now)) do
	add('spent', get(id))
	add('reserved', -get(id))
	redis.call('ZREM', leases, id)
end
`

// budgetReply returns the epoch, the balance, the number of processes, and whether the
// script did what it was asked.
const budgetReply = `
for _, key in ipairs(KEYS) do redis.call('EXPIRE', key, ARGV[2]) end
local balance = redis.call('HMGET', hash, 'spent', 'reserved')
return {epoch, balance[1] or '0', balance[2] or '0', tostring(redis.call('ZCARD', users)), done}`

func budgetScript(body string) *redis.Script {
	return redis.NewScript(budgetPrelude + body + budgetReply)
}

var (
	// reserveScript is the one place where Redis decides anything. Its test is spend.Balance.Admits.
	reserveScript = budgetScript(`
local id, limit, need, amount, leaseEnd, process, idleSince = unpack(ARGV, 6)
redis.call('HSET', hash, 'limit', limit)
redis.call('ZADD', users, now, process)
redis.call('ZREMRANGEBYSCORE', users, '-inf', idleSince)
if redis.call('HEXISTS', hash, id) == 1 then
elseif get('spent') + get('reserved') + need <= tonumber(limit) then
	redis.call('HSET', hash, id, amount)
	redis.call('ZADD', leases, leaseEnd, id)
	add('reserved', amount)
else
	done = '0'
end`)

	settleScript = budgetScript(`
local id, used, reservedIn = unpack(ARGV, 6)
local amount = redis.call('HGET', hash, id)
if amount then
	redis.call('HDEL', hash, id)
	add(redis.call('ZREM', leases, id) == 1 and 'reserved' or 'spent', -amount)
end
if amount or reservedIn ~= epoch then add('spent', used) end`)

	// renewScript takes the end of the new lease, the process if it has a share, and then the
	// reservations. With neither, it only reads the balance.
	renewScript = budgetScript(`
if ARGV[7] ~= '' then redis.call('ZADD', users, now, ARGV[7]) end
for i = 8, #ARGV do redis.call('ZADD', leases, 'XX', ARGV[6], ARGV[i]) end`)

	// chargeScript adds a batch of what a process spent while it could not reach Redis.
	chargeScript = budgetScript(`
local sender, batch, amount = unpack(ARGV, 6)
if get(sender) < tonumber(batch) then
	redis.call('HSET', hash, sender, batch)
	add('spent', amount)
end`)
)

// listScript returns the limit and the balance at the time ARGV[1], or nothing if the period
// has not been drawn on. It changes nothing.
const listScript = `
local fields = redis.call('HMGET', KEYS[1], 'limit', 'spent', 'reserved')
if not fields[1] then return false end
local lapsed = 0
for _, id in ipairs(redis.call('ZRANGEBYSCORE', KEYS[2], '-inf', ARGV[1])) do
	lapsed = lapsed + (redis.call('HGET', KEYS[1], id) or 0)
end
return {tonumber(fields[1]), (fields[2] or 0) + lapsed, (fields[3] or 0) - lapsed}`
