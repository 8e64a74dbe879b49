package weirredis

import (
	"context"

	"github.com/redis/go-redis/v9"
)

// news brings a process the changes to its records that cannot wait. A record is
// published on the channel of its key's name.
type news struct {
	member  *member
	pubsub  *redis.PubSub
	changed chan struct{} // the cells in use have
}

func newNews(m *member) *news {
	return &news{m, m.client.Subscribe(context.Background()), make(chan struct{}, 1)}
}

// follow has the subscriptions brought in line with the cells in use.
func (n *news) follow() {
	select {
	case n.changed <- struct{}{}:
	default:
	}
}

func (n *news) listen(ctx context.Context) {
	subscribed := map[string]bool{}
	// Nothing connects until there is something to hear.
	var messages <-chan any
	for {
		select {
		case <-ctx.Done():
			return
		case <-n.changed:
			if n.subscribe(ctx, subscribed); messages == nil {
				messages = n.pubsub.ChannelWithSubscriptions()
			}
		case message, ok := <-messages:
			if !ok {
				return
			}
			n.deliver(message)
		}
	}
}

// subscribe changes the subscriptions, which the client renews by itself after
// any failure.
func (n *news) subscribe(ctx context.Context, subscribed map[string]bool) {
	wanted := map[string]bool{}
	for _, c := range n.member.cells() {
		if wanted[c.name] = true; !subscribed[c.name] {
			subscribed[c.name] = true
			_ = n.pubsub.Subscribe(ctx, c.name)
		}
	}
	for name := range subscribed {
		if !wanted[name] {
			delete(subscribed, name)
			_ = n.pubsub.Unsubscribe(ctx, name)
		}
	}
}

func (n *news) deliver(message any) {
	find := func(name string) *ledger {
		n.member.mu.Lock()
		defer n.member.mu.Unlock()
		return n.member.open[name].Value()
	}
	switch message := message.(type) {
	case *redis.Message:
		if l := find(message.Channel); l != nil {
			l.cell.hear([]byte(message.Payload), false)
		}
	case *redis.Subscription: // Something may have been missed before it.
		if l := find(message.Channel); l != nil {
			l.enqueue()
		}
	}
}

func (n *news) close() error { return n.pubsub.Close() }
