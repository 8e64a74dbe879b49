package weirredis

import (
	"context"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// pingEvery is how long a subscription is silent before the client tests its connection. One
// that has died unnoticed only delays news, since the records in use are read every second.
const pingEvery = 20 * time.Second

// subscriber receives the deltas that other processes publish for the cells that this one
// uses. Those for every process are on the channel with the name of the cell's key. Those
// for a follower are on that name with a suffix of its own.
type subscriber struct {
	process *process
	pubsub  *redis.PubSub
	changed chan struct{} // signals that the cells in use have changed
}

func newSubscriber(p *process) *subscriber {
	return &subscriber{p, p.client.Subscribe(context.Background()), make(chan struct{}, 1)}
}

// update asks listen to subscribe to exactly the cells in use.
func (s *subscriber) update() {
	select {
	case s.changed <- struct{}{}:
	default:
	}
}

// listen delivers published deltas until ctx ends.
func (s *subscriber) listen(ctx context.Context) {
	subscribed := map[string]bool{}
	// Nothing connects until there is something to subscribe to.
	var messages <-chan any
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.changed:
			if s.subscribe(ctx, subscribed); messages == nil {
				messages = s.pubsub.ChannelWithSubscriptions(redis.WithChannelHealthCheckInterval(pingEvery))
			}
		case message, ok := <-messages:
			if !ok {
				return
			}
			s.deliver(message)
		}
	}
}

// subscribe changes the subscriptions, which the client renews by itself after
// any failure.
func (s *subscriber) subscribe(ctx context.Context, subscribed map[string]bool) {
	wanted := map[string]bool{}
	for _, c := range s.process.cells() {
		if wanted[c.name] = true; !subscribed[c.name] {
			subscribed[c.name] = true
			_ = s.pubsub.Subscribe(ctx, c.name, c.name+s.suffix())
		}
	}
	for name := range subscribed {
		if !wanted[name] {
			delete(subscribed, name)
			_ = s.pubsub.Unsubscribe(ctx, name, name+s.suffix())
		}
	}
}

func (s *subscriber) deliver(message any) {
	find := func(name string) *counterSet {
		s.process.mu.Lock()
		defer s.process.mu.Unlock()
		return s.process.open[name].Value()
	}
	switch message := message.(type) {
	case *redis.Message:
		name, toFollower := strings.CutSuffix(message.Channel, s.suffix())
		if d, ok := decodeDelta(message.Payload); ok {
			if set := find(name); set != nil {
				set.cell.receiveMessage(d, !toFollower)
			}
		}
	case *redis.Subscription: // Something may have been missed before it.
		if name, last := strings.CutSuffix(message.Channel, s.suffix()); last && message.Kind == "subscribe" {
			if set := find(name); set != nil {
				set.cell.catchUp()
			}
		}
	}
}

func (s *subscriber) suffix() string { return ":" + hexID(s.process.id) }

func (s *subscriber) close() error { return s.pubsub.Close() }
