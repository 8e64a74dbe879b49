package proxy

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"
)

const (
	// restTimeout bounds each of the waits in Release.
	restTimeout = 2 * time.Second
	// pauseAlone is how long one direction of a tunnel stays paused without the other.
	pauseAlone = 20 * time.Millisecond
)

// Tunnel is a client's connection, and the one to its host.
type Tunnel struct{ Client, Host net.Conn }

// tunnel joins c to its host, until both have finished.
func (p *Proxy) tunnel(c *clientConn) {
	ctx, cancel := context.WithTimeout(context.Background(), openTimeout)
	defer cancel()
	host, early, err := p.options.Network.dial(ctx, c.host)
	if err != nil {
		c.reject(err)
		p.conns.close(c.Conn)
		return
	}
	c.accept()
	_ = c.SetDeadline(time.Time{}) // if any of these fails, so does the copy that follows
	if len(early) > 0 {
		_, _ = c.Write(early)
	}
	if len(c.unread) > 0 {
		_, _ = host.Write(c.unread)
	}
	p.Resume(Tunnel{c.Conn, host})
	p.conns.forget(c.Conn)
}

// Resume carries a tunnel's traffic, in the background. The tunnel may be one
// that another proxy's Release returned.
func (p *Proxy) Resume(t Tunnel) {
	p.tunnels.add(t)
	go func() {
		if paused := t.carry(); paused {
			p.tunnels.pause(t)
			return
		}
		t.close()
		p.tunnels.remove(t)
	}()
}

// carry copies in both directions, until both have finished or Release has paused them.
// One that is paused alone starts again, since the other may be writing to a peer that
// will read no more until its own output has been taken.
func (t Tunnel) carry() (paused bool) {
	type direction struct {
		to, from net.Conn
		err      error
	}
	stopped := make(chan direction)
	run := func(to, from net.Conn) { stopped <- direction{to, from, t.copy(to, from)} }
	go run(t.Host, t.Client)
	go run(t.Client, t.Host)
	for {
		first := <-stopped
		var restart <-chan time.Time
		if errors.Is(first.err, os.ErrDeadlineExceeded) {
			restart = time.After(pauseAlone)
		}
		select {
		case second := <-stopped:
			return errors.Is(errors.Join(first.err, second.err), os.ErrDeadlineExceeded)
		case <-restart:
			_ = first.from.SetReadDeadline(time.Time{}) // if this fails, so does the copy
			go run(first.to, first.from)
		}
	}
}

// copy carries one direction of t. When the sender has finished, the receiver is
// told so, and may still reply. A failure ends both directions.
func (t Tunnel) copy(to, from net.Conn) error {
	_, err := io.Copy(to, from)
	switch half, ok := to.(interface{ CloseWrite() error }); {
	case errors.Is(err, os.ErrDeadlineExceeded): // Release has paused it
	case err == nil && ok:
		_ = half.CloseWrite() // fails only if the receiver has gone
	default:
		// A reset, unlike a plain close, does not pass for the end of the data.
		if tcp, ok := to.(*net.TCPConn); ok && err != nil {
			_ = tcp.SetLinger(0) // fails only if it is closed already
		}
		t.close()
	}
	return err
}

func (t Tunnel) close() {
	t.Client.Close()
	t.Host.Close()
}

// Release stops accepting connections, and returns the open tunnels with nothing
// in transit, so that another process can resume them. A tunnel that does not come
// to rest within restTimeout is left out. Requests in progress go on; see Drain.
func (p *Proxy) Release() []Tunnel {
	p.listener.Close()
	<-p.stopped // a connection that it has just accepted is now known
	opened, cancel := context.WithTimeout(context.Background(), restTimeout)
	defer cancel()
	p.conns.awaitNone(opened, opening)

	rested, cancel := context.WithTimeout(context.Background(), restTimeout)
	defer cancel()
	return p.tunnels.release(rested)
}

// tunnels is a proxy's open tunnels.
type tunnels struct {
	mu      sync.Mutex
	running map[Tunnel]bool
	paused  []Tunnel
}

func (ts *tunnels) add(t Tunnel) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if ts.running == nil {
		ts.running = map[Tunnel]bool{}
	}
	ts.running[t] = true
}

func (ts *tunnels) remove(t Tunnel) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	delete(ts.running, t)
}

func (ts *tunnels) pause(t Tunnel) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	delete(ts.running, t)
	ts.paused = append(ts.paused, t)
}

// each calls f for each running tunnel, and reports whether there were none.
func (ts *tunnels) each(f func(Tunnel)) (none bool) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	for t := range ts.running {
		f(t)
	}
	return len(ts.running) == 0
}

// release interrupts only reads, so whatever a tunnel has read is still delivered.
func (ts *tunnels) release(ctx context.Context) []Tunnel {
	await(ctx, func() bool {
		return ts.each(func(t Tunnel) {
			_ = t.Client.SetReadDeadline(time.Now()) // these fail only if the tunnel has just ended
			_ = t.Host.SetReadDeadline(time.Now())
		})
	})
	ts.mu.Lock()
	defer ts.mu.Unlock()
	paused := ts.paused
	ts.paused = nil
	return paused
}
