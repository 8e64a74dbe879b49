package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/launch/child"
	"github.com/weir/weir/internal/launch/proxy"
	"github.com/weir/weir/internal/words"
)

// A process that the command leaves running still has the run's proxy and gateway in its
// environment, and would lose its network if they closed. But weir run must end when the
// command does. So it starts a successor: a detached copy of weir that takes over both
// ports and the open tunnels, and ends when the last such process has.

const (
	successorCommand = "successor"
	// familyPoll is how often a successor looks for the processes that it serves.
	familyPoll = time.Second
	// Those processes' requests in progress cannot be handed over, so weir run waits for them:
	// for a call as long as the official SDKs do, and less for what may never end, such as a
	// WebSocket.
	lastCallsTimeout    = 10 * time.Minute
	lastSessionsTimeout = 30 * time.Second
	// passesSockets is false where a new process cannot inherit one. The successor then
	// listens afresh, and open tunnels are cut.
	passesSockets = runtime.GOOS != "windows"
)

// handover is what a successor reads from its standard input. It holds secrets, so it
// goes nowhere else. The sockets follow standard error: two listeners, and then the
// two ends of each tunnel.
type handover struct {
	Setup         *runSetup
	Config, State string
	Family        child.Family
	Folder        string // to remove at the end
	Addresses     [2]*net.TCPAddr
	Tunnels       int
}

// handOver passes the servers to a successor, and reports whether that has started.
func (s *runServers) handOver(g *globals, family child.Family, folder string, log *slog.Logger) bool {
	h := handover{Setup: s.setup, Config: g.config, State: g.state, Family: family, Folder: folder}
	var sockets []*os.File
	for i, ln := range s.listeners {
		h.Addresses[i] = ln.Addr().(*net.TCPAddr)
		// The copy keeps the port open, so that a connection made meanwhile waits.
		sockets = append(sockets, duplicate(ln)...)
		ln.Close()
	}
	for _, t := range s.proxy.Release() {
		pair := duplicate(t.Client, t.Host)
		sockets, h.Tunnels = append(sockets, pair...), h.Tunnels+len(pair)/2
		t.Client.Close()
		t.Host.Close()
	}
	err := startSuccessor(h, s.weir.Environ(), sockets)
	for _, socket := range sockets {
		socket.Close()
	}
	if err != nil {
		log.Warn("processes that the command left running have lost their network: " + err.Error())
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, lastCallsTimeout)
	defer cancel()
	notice := time.AfterFunc(time.Second, func() { log.Info("finishing the calls of processes that the command left running; Ctrl-C cuts them") })
	defer notice.Stop()
	cut := s.proxy.Drain(ctx, lastSessionsTimeout)
	// The gateway does not tell calls from sessions.
	ctx, cancel = context.WithTimeout(ctx, lastSessionsTimeout)
	defer cancel()
	if cut += s.gateway.Drain(ctx, lastSessionsTimeout); cut > 0 {
		log.Warn(words.Count(uint64(cut), "connection") + " of processes that the command left running had to be cut; they can connect again")
	}
	return err == nil
}

// duplicate returns a copy of each socket, or nothing if any cannot be copied.
func duplicate[Socket any](sockets ...Socket) (files []*os.File) {
	for _, socket := range sockets {
		plain, ok := any(socket).(interface{ File() (*os.File, error) })
		if !ok || !passesSockets {
			return nil
		}
		file, err := plain.File()
		if err != nil {
			return nil
		}
		files = append(files, file)
	}
	return files
}

// startSuccessor starts a successor, and waits until it is serving. env is added to its
// environment.
func startSuccessor(h handover, env []string, sockets []*os.File) error {
	text, err := json.Marshal(h)
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.Command(self, successorCommand)
	cmd.Stdin, cmd.ExtraFiles = bytes.NewReader(text), sockets
	cmd.Env = append(os.Environ(), env...)
	child.Detach(cmd)
	problems, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	if said, err := io.ReadAll(problems); err != nil || string(said) != successorReady {
		return errors.Join(errors.New(string(said)), err, cmd.Wait())
	}
	return nil
}

// successorReady is all that a successor writes to its standard output, unless it fails.
const successorReady = "ready"

// newSuccessor is the command that a successor runs.
func newSuccessor(g *globals) *cobra.Command {
	return &cobra.Command{
		Use:    successorCommand,
		Hidden: true,
		Args:   noArguments,
		RunE: func(*cobra.Command, []string) error {
			var h handover
			servers, err := h.takeOver(g)
			if err != nil {
				fmt.Print(err)
				return exitStatus(1)
			}
			defer servers.close()
			fmt.Print(successorReady)
			os.Stdout.Close()

			for h.Family.IsAlive() {
				time.Sleep(familyPoll)
			}
			return os.RemoveAll(h.Folder)
		},
	}
}

// takeOver reads h from standard input, and starts the servers that it describes.
func (h *handover) takeOver(g *globals) (*runServers, error) {
	if err := json.NewDecoder(os.Stdin).Decode(h); err != nil || h.Setup == nil {
		return nil, errors.New("only weir run can start this command")
	}
	g.config, g.state = h.Config, h.State
	cfg, err := g.loadConfig()
	if err != nil {
		return nil, err
	}
	servers, err := h.Setup.start(g, cfg, runHooks{log: slog.New(slog.DiscardHandler), listen: h.listen})
	if err != nil {
		return nil, err
	}
	for i := range h.Tunnels {
		first := len(h.Addresses) + 2*i
		client, clientErr := inherit(first, net.FileConn)
		host, hostErr := inherit(first+1, net.FileConn)
		if clientErr == nil && hostErr == nil { // one end may have been reset since
			servers.proxy.Resume(proxy.Tunnel{Client: client, Host: host})
		}
	}
	return servers, nil
}

// listen returns the listener with that index.
func (h *handover) listen(i int) (*net.TCPListener, error) {
	if !passesSockets {
		return net.ListenTCP("tcp", h.Addresses[i])
	}
	ln, err := inherit(i, net.FileListener)
	if err != nil {
		return nil, err
	}
	return ln.(*net.TCPListener), nil
}

// inherit opens the socket with that index.
func inherit[Socket any](i int, open func(*os.File) (Socket, error)) (Socket, error) {
	const first = 3
	file := os.NewFile(uintptr(first+i), "socket")
	defer file.Close()
	return open(file)
}
