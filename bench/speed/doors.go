package main

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/weir/weir/internal/translate"
	"github.com/weir/weir/weirhttp"
)

// door is a job that comes in sizes.
type door struct {
	name, unit string
	// usual is measured between a small size and ten times itself.
	small, usual int
	// growth is how much more there is to do at ten times the size.
	growth float64
	at     func(b *bench, size int) contender
}

// slack allows for noise, and for a job that outgrows the processor's caches.
// Growth with the square of the size would need ten.
const slack = 1.5

// doors measures how the cost of every other job grows with its size.
func (b *bench) doors() {
	b.row("JOB\tSIZES\tCPU\t\t\tMEMORY\t\t\tCPU GROWS\t\tMEMORY GROWS")
	for _, d := range []door{
		{"http.Transport", "bytes", 1000, 400_000, 10, (*bench).bareTransport},
		{"weirhttp", "bytes", 1000, 400_000, 10, (*bench).transport},
		{"weirhttp, streamed", "chunks", 5, 200, 10, (*bench).streamedTransport},
		{"weir mcp", "bytes", 100, 100_000, 10, (*bench).relay},
		{"translating a request", "bytes", 1000, 400_000, 10, (*bench).translateRequest},
		{"translating tools", "tools", 5, 100, 10, (*bench).translateTools},
		{"translating a stream", "chunks", 5, 200, 10, (*bench).translateStream},
		{"cache, reading", "entries", 10, 1000, 1, (*bench).cacheRead},
		{"cache, writing", "entries", 10, 1000, 1, (*bench).cacheWrite},
		{"similar", "entries", 10, 1000, 1, (*bench).similarRead},
		{"status", "dependencies", 1, 100, 10, (*bench).status},
		{"metrics", "dependencies", 1, 100, 10, (*bench).metrics},
		{"dashboard", "dependencies", 1, 100, 10, (*bench).dashboard},
	} {
		b.Check(b.within(func() { b.grow(d) }))
	}
}

func (b *bench) grow(d door) {
	contenders := []contender{d.at(b, d.small), d.at(b, d.usual), d.at(b, 10*d.usual)}
	costs := b.race(10*time.Millisecond, contenders...)
	var memory [3]float64
	for i, c := range contenders {
		if memory[i] = costs[i].bytes; c.pid != os.Getpid() {
			memory[i] = b.memory(c.pid, "VmHWM")
		}
	}
	slower, larger := costs[2].over(costs[1]), memory[2]/memory[1]
	b.row("%s\t%d, %d, %d %s\t%v\t%v\t%v\t%.0f KB\t%.0f KB\t%.0f KB\t%.1f×\t%s\t%.1f×\t%s",
		d.name, d.small, d.usual, 10*d.usual, d.unit, costs[0], costs[1], costs[2], memory[0]/1e3, memory[1]/1e3, memory[2]/1e3,
		slower, b.judge("the growth in CPU of "+d.name, slower, d.growth*slack, "×"),
		larger, b.judge("the growth in memory of "+d.name, larger, d.growth*slack, "×"))
}

func (b *bench) bareTransport(size int) contender {
	w := way{url: "http://" + b.provider(), transport: pooledTransport()}
	return local("http.Transport", w.call(b.request(size, false), shape{format: chat}))
}

func (b *bench) transport(size int) contender {
	return local("weirhttp", b.inProcess().call(b.request(size, false), shape{format: chat}))
}

func (b *bench) streamedTransport(chunks int) contender {
	return local("weirhttp", b.inProcess().call(b.request(1000, true), shape{format: chat, chunks: chunks}))
}

// inProcess returns the way to a new provider through weirhttp.
func (b *bench) inProcess() way {
	provider := "http://" + b.provider()
	t, err := weirhttp.New(b.open(), weirhttp.Options{Upstreams: []weirhttp.Upstream{{Name: "openai", URL: provider}}})
	b.Check(err)
	return way{url: provider, transport: t}
}

func (b *bench) relay(size int) contender {
	cmd := b.relayed()
	job := b.echo(cmd, size)
	return contender{"weir mcp", cmd.Process.Pid, repeat(job)}
}

// toChat translates a request from Messages to Chat Completions.
func toChat(body []byte) (*translate.Translation, error) {
	call, err := translate.Read(&http.Request{Method: http.MethodPost, URL: &url.URL{Path: "/v1/messages"}}, body)
	if err != nil {
		return nil, err
	}
	return call.For(translate.Target{API: "openai", URL: &url.URL{Host: "127.0.0.1"}, Model: "gpt-4o", Format: translate.Chat})
}

func (b *bench) translateRequest(size int) contender {
	body := b.request(size, false)
	return local("translating a request", func() error { _, err := toChat(body); return err })
}

func (b *bench) translateTools(tools int) contender {
	body := b.toolUse(tools)
	return local("translating tools", func() error { _, err := toChat(body); return err })
}

func (b *bench) translateStream(chunks int) contender {
	t, err := toChat(b.request(1000, true))
	b.Check(err)
	stream := chat.stream(chunks)
	var out bytes.Buffer
	return local("translating a stream", func() error {
		out.Reset()
		_, err := io.Copy(&out, t.Stream(strings.NewReader(stream), strings.Clone))
		if err == nil && !bytes.HasSuffix(out.Bytes(), []byte(`"message_stop"}`+"\n\n")) {
			err = errors.New("the stream has no proper end")
		}
		return err
	})
}
