package isolate

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"
)

// ResolveToLoopback makes those host names stand for 127.0.0.1, in this process and
// those that it starts. It is only for a process that [Start] has started.
func ResolveToLoopback(names []string) error {
	own, err := os.Readlink("/proc/self/ns/mnt")
	if parents, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/mnt", os.Getppid())); err != nil || own == parents {
		return errors.New("refusing to replace /etc/hosts for the whole machine")
	}
	hosts, err := os.CreateTemp("", "weir-hosts-")
	if err != nil {
		return err
	}
	defer os.Remove(hosts.Name()) // the mount keeps its contents
	_, err = fmt.Fprintf(hosts, "127.0.0.1 localhost\n127.0.0.1 %s\n", strings.Join(names, "\n127.0.0.1 "))
	if err := errors.Join(err, hosts.Chmod(0o644), hosts.Close()); err != nil {
		return err
	}
	return unix.Mount(hosts.Name(), "/etc/hosts", "", unix.MS_BIND, "")
}

// Network is a further network with nothing but loopback, so that tests which run
// side by side can each have port 443. It is safe for concurrent use.
type Network struct {
	work   chan func()
	closed chan struct{}
}

// NewNetwork makes a network. It is only for a process that [Start] has started.
func NewNetwork() (*Network, error) {
	n, made := &Network{make(chan func()), make(chan struct{})}, make(chan error)
	go func() {
		// A namespace belongs to a thread. This one is never unlocked, so it ends with
		// the goroutine.
		runtime.LockOSThread()
		err := unix.Unshare(unix.CLONE_NEWNET)
		if err == nil {
			err = raiseLoopback()
		}
		if made <- err; err != nil {
			return
		}
		for {
			select {
			case f := <-n.work:
				f()
			case <-n.closed:
				return
			}
		}
	}()
	return n, <-made
}

// Do calls f inside the network. The sockets that f opens, and the processes that it
// starts, stay there.
func (n *Network) Do(f func() error) error {
	done := make(chan error)
	select {
	case n.work <- func() { done <- f() }:
		return <-done
	case <-n.closed:
		return os.ErrClosed
	}
}

// Close gives the network up. It lasts for as long as anything is still in it.
func (n *Network) Close() { close(n.closed) }
