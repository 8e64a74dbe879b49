// Package redistest runs real Redis servers on loopback, and breaks them.
//
// It needs redis-server on the PATH. Without it a test is skipped, or fails if
// the variable CI is set.
package redistest

import (
	"context"
	"crypto/tls"
	"net"
	"net/url"
	"os"
	"os/exec"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/testkit/certtest"
)

const (
	program  = "redis-server"
	loopback = "127.0.0.1"
	// waitLimit bounds every wait for a server. Only a failure uses it up.
	waitLimit = time.Minute
)

// TB is the part of testing.TB that this package uses.
type TB interface {
	certtest.TB
	Cleanup(func())
	Skipf(format string, args ...any)
}

// Options configures a Server. The zero value is a plain one.
type Options struct {
	// Password is demanded of clients. Empty means none.
	Password string
	// Authority makes the server speak only TLS, with a certificate that it signs.
	Authority *certtest.Authority
}

// Server is one Redis process, which keeps no data across a restart and ends
// with the test. Its methods are for the test's own goroutine.
type Server struct {
	t       TB
	options Options
	dir     string
	port    int
	// settings returns the lines of configuration that set this server apart.
	settings func() []string
	sentinel bool
	process  *process
}

// Start runs a server, and returns once it takes connections.
func Start(t TB, o Options) *Server {
	t.Helper()
	return start(&Server{t: t, options: o})
}

func start(s *Server) *Server {
	s.t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		if os.Getenv("CI") != "" {
			s.t.Fatalf("CI is set, so Redis must be installed: %v", err)
		}
		s.t.Skipf("this test needs Redis: %v", err)
	}
	s.dir = s.t.TempDir()
	s.t.Cleanup(s.Kill)
	var err error
	for range 5 { // another process may take a free port first
		s.port = freePort()
		if err = s.launch(); err == nil {
			return s
		}
	}
	s.t.Fatalf("%v", err)
	return nil
}

// Addr returns the server's host and port.
func (s *Server) Addr() string { return net.JoinHostPort(loopback, strconv.Itoa(s.port)) }

// URL returns the server's redis:// or rediss:// URL, password included.
func (s *Server) URL() string { return s.urlAt(s.Addr()) }

func (s *Server) urlAt(addr string) string {
	u := url.URL{Scheme: "redis", Host: addr}
	if s.options.Authority != nil {
		u.Scheme = "rediss"
	}
	if s.options.Password != "" {
		u.User = url.UserPassword("", s.options.Password)
	}
	return u.String()
}

// ClientOptions returns all that a client needs to reach the server.
func (s *Server) ClientOptions() *redis.Options {
	var trust *tls.Config
	if s.options.Authority != nil {
		trust = s.options.Authority.Trust()
	}
	return &redis.Options{Addr: s.Addr(), Password: s.options.Password, TLSConfig: trust}
}

// Client returns a new client, which is closed when the test ends.
func (s *Server) Client() *redis.Client {
	c := redis.NewClient(s.ClientOptions())
	s.t.Cleanup(func() { c.Close() })
	return c
}

// Kill ends the server without warning, if it is running.
func (s *Server) Kill() {
	if s.process != nil {
		s.process.kill()
		s.process = nil
	}
}

// Restart kills the server if it is running, and starts an empty one on its port.
func (s *Server) Restart() {
	s.t.Helper()
	s.Kill()
	s.check(s.launch())
}

// Freeze suspends the server. Its connections stay open, and new ones succeed.
func (s *Server) Freeze() { s.t.Helper(); s.check(freeze(s.process.Process)) }

// Thaw lets a frozen server go on.
func (s *Server) Thaw() { s.t.Helper(); s.check(thaw(s.process.Process)) }

// Flush deletes every key and script.
func (s *Server) Flush() {
	s.t.Helper()
	s.check(s.do("flushall").Err())
	s.check(s.do("script", "flush").Err())
}

// do runs one command on a connection of its own, which no restart has broken.
func (s *Server) do(args ...any) *redis.Cmd {
	o := s.ClientOptions()
	o.ReadTimeout = waitLimit
	c := redis.NewClient(o)
	defer c.Close()
	return c.Do(context.Background(), args...)
}

func (s *Server) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatalf("Redis at %s: %v", s.Addr(), err)
	}
}

func await(t TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(waitLimit); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for %s", waitLimit, what)
		}
	}
}
