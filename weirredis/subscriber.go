package weirredis

import (
	"context"

	"github.com/redis/go-redis/v9"
)

// subscriber receives the snapshots that other processes publish for the cells that
// this one uses. Each is published on the channel with the name of its key.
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

// listen delivers published snapshots until ctx ends.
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
				messages = s.pubsub.ChannelWithSubscriptions()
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
			_ = s.pubsub.Subscribe(ctx, c.name)
		}
	}
	for name := range subscribed {
		if !wanted[name] {
			delete(subscribed, name)
			_ = s.pubsub.Unsubscribe(ctx, name)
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
		if set := find(message.Channel); set != nil {
			set.cell.receive([]byte(message.Payload), false)
		}
	case *redis.Subscription: // Something may have been missed before it.
		if set := find(message.Channel); set != nil {
			set.enqueue()
		}
	}
}

func (s *subscriber) close() error { return s.pubsub.Close() }
