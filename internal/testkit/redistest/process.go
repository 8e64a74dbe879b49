package redistest

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

type process struct {
	*os.Process
	exited chan struct{}
}

func (p *process) kill() {
	_ = p.Kill() // fails only if it has ended already
	<-p.exited
}

// freePort returns a port that is free just now. It is below those that systems
// give to outgoing connections, so that none takes it while its server is down.
func freePort() int {
	for {
		port := 10000 + rand.N(20000)
		if ln, err := net.Listen("tcp", net.JoinHostPort(loopback, strconv.Itoa(port))); err == nil {
			ln.Close()
			return port
		}
	}
}

func (s *Server) configuration() string {
	lines := []string{"bind " + loopback, `save ""`, fmt.Sprintf("dir %q", s.dir)}
	if ca := s.options.Authority; ca != nil {
		cert := ca.Issue(loopback, "localhost")
		lines = append(lines, "port 0", fmt.Sprint("tls-port ", s.port), "tls-auth-clients no",
			fmt.Sprintf("tls-cert-file %q", cert.File), fmt.Sprintf("tls-key-file %q", cert.KeyFile))
	} else {
		lines = append(lines, fmt.Sprint("port ", s.port))
	}
	if s.options.Password != "" {
		lines = append(lines, fmt.Sprintf("requirepass %q", s.options.Password))
	}
	if s.settings != nil {
		lines = append(lines, s.settings()...)
	}
	return strings.Join(lines, "\n") + "\n"
}

// launch starts the process. It learns from the log that it is ready, since
// whoever answers on the port might be another program.
func (s *Server) launch() error {
	file := filepath.Join(s.dir, "redis.conf")
	if err := os.WriteFile(file, []byte(s.configuration()), 0o600); err != nil {
		return err
	}
	// A replica leaves what it was sent on disk, whatever the setting of save.
	os.Remove(filepath.Join(s.dir, "dump.rdb"))
	log, err := os.Create(filepath.Join(s.dir, "log"))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd, ready := exec.Command(program, file), "Ready to accept connections"
	if s.sentinel {
		cmd.Args, ready = append(cmd.Args, "--sentinel"), "+monitor"
	}
	cmd.Stdout, cmd.Stderr = log, log
	endWithParent(cmd)
	if err := cmd.Start(); err != nil {
		return err
	}
	p := &process{Process: cmd.Process, exited: make(chan struct{})}
	s.process = p
	go func() {
		_ = cmd.Wait() // the log says more than the status
		close(p.exited)
	}()

	timeout := time.After(waitLimit)
	for !strings.Contains(s.log(), ready) {
		select {
		case <-time.After(5 * time.Millisecond):
			continue
		case <-p.exited:
		case <-timeout:
		}
		s.Kill()
		return fmt.Errorf("%s did not start:\n%s", program, s.log())
	}
	return nil
}

func (s *Server) log() string {
	text, _ := os.ReadFile(filepath.Join(s.dir, "log")) // launch made it
	return string(text)
}
