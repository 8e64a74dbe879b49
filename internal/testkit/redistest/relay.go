package redistest

import (
	"bytes"
	"context"
	"io"
	"net"
	"sync"
	"time"
)

// Relay puts a server at a distance.
type Relay struct {
	server   *Server
	listener net.Listener
	delay    time.Duration
}

// Relay listens on another port, by which each round trip to s takes longer by
// delay. Like distance, it does not slow a pipeline by more than that.
func (s *Server) Relay(delay time.Duration) *Relay {
	s.t.Helper()
	ln, err := net.Listen("tcp", net.JoinHostPort(loopback, "0"))
	s.check(err)
	r := &Relay{server: s, listener: ln, delay: delay}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for {
			client, err := ln.Accept()
			if err != nil {
				return
			}
			running.Go(func() { r.serve(ctx, client) })
		}
	})
	s.t.Cleanup(func() {
		ln.Close()
		cancel()
		running.Wait()
	})
	return r
}

// Addr returns the relay's host and port.
func (r *Relay) Addr() string { return r.listener.Addr().String() }

// URL is the server's URL by way of the relay.
func (r *Relay) URL() string { return r.server.urlAt(r.Addr()) }

func (r *Relay) serve(ctx context.Context, client net.Conn) {
	defer client.Close()
	server, err := net.Dial("tcp", r.server.Addr())
	if err != nil {
		return
	}
	defer context.AfterFunc(ctx, func() { server.Close(); client.Close() })()
	var directions sync.WaitGroup
	directions.Go(func() { carry(server, client, r.delay/2) })
	directions.Go(func() { carry(client, server, r.delay/2) })
	directions.Wait()
}

// carry copies src to dst, each piece delay late, and then closes dst.
func carry(dst io.WriteCloser, src io.Reader, delay time.Duration) {
	defer dst.Close()
	line := delayLine{pieces: make(chan piece, 1024), delay: delay}
	go func() {
		defer close(line.pieces)
		_, _ = io.Copy(line, src) // however it ends, dst is closed
	}()
	for p := range line.pieces {
		time.Sleep(time.Until(p.due))
		_, _ = dst.Write(p.data) // the other direction notices a broken dst
	}
}

type piece struct {
	data []byte
	due  time.Time
}

type delayLine struct {
	pieces chan piece
	delay  time.Duration
}

func (l delayLine) Write(p []byte) (int, error) {
	l.pieces <- piece{data: bytes.Clone(p), due: time.Now().Add(l.delay)}
	return len(p), nil
}
