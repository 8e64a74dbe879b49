package weirredis

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/state"
)

// wordsLast is how long the words that Redis last gave stand for the truth.
const wordsLast = 100 * time.Millisecond

func (l *ledger) learnWords(fields map[string]string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for w := range l.words {
		l.words[w] = number(fields[field('w', w)])
	}
	l.read = time.Now()
}

// wordScript sets a word if it is as expected, and returns whether it was and all
// the words. With no word named, it only reads.
var wordScript = redis.NewScript(`
local won = ARGV[1] ~= '' and (redis.call('HGET', KEYS[1], ARGV[1]) or '0') == ARGV[2]
if won then
	redis.call('HSET', KEYS[1], ARGV[1], ARGV[3])
	redis.call('EXPIRE', KEYS[1], ARGV[4])
end
local reply = {'won', won and '1' or '0'}
for i = 0, tonumber(ARGV[5]) - 1 do
	table.insert(reply, 'w' .. i)
	table.insert(reply, redis.call('HGET', KEYS[1], 'w' .. i) or '0')
end
return reply`)

func (l *ledger) askWords(name string, from, to uint64) (won bool, _ error) {
	m := l.member
	reply, err := ask(m.link, l.name, m.bulk(), func(ctx context.Context) ([]string, error) {
		return wordScript.Run(ctx, m.client, []string{l.name}, name, from, to, idleLife.Seconds(), state.NumWords).StringSlice()
	})
	if err != nil {
		return false, err
	}
	fields := pairs(reply)
	l.learnWords(fields)
	return fields["won"] == "1", nil
}

func pairs(list []string) map[string]string {
	fields := make(map[string]string, len(list)/2)
	for i := 1; i < len(list); i += 2 {
		fields[list[i-1]] = list[i]
	}
	return fields
}

func (l *ledger) Word(w state.Word) uint64 {
	l.mu.Lock()
	stale := time.Since(l.read) > wordsLast && !l.listed
	l.mu.Unlock()
	if stale {
		_, _ = l.askWords("", 0, 0) // Failing that, the last known will do.
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.words[w]
}

func (l *ledger) SwapWord(w state.Word, from, to uint64) bool {
	if won, err := l.askWords(field('w', int(w)), from, to); err == nil {
		return won
	}
	// Without Redis, each process must raise and deliver its own alarms.
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.words[w] != from {
		return false
	}
	l.words[w] = to
	return true
}
