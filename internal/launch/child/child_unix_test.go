//go:build unix

package child

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// TestMain lets the test binary play weir, and an agent.
func TestMain(m *testing.M) {
	switch os.Args[min(1, len(os.Args)-1)] {
	case "weir":
		exit, err := Run(os.Args[2:], os.Environ())
		fmt.Println("weir is done:", err)
		exit.Reraise()
		os.Exit(exit.Status)
	case "agent":
		playAgent()
	default:
		m.Run()
	}
}

// playAgent reports the signals that it gets, and obeys one-word lines.
func playAgent() {
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGHUP, unix.SIGUSR1, unix.SIGWINCH)
	go func() {
		for s := range signals {
			fmt.Printf("<%s>\n", unix.SignalName(s.(syscall.Signal)))
		}
	}()
	fmt.Println("ready")
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		switch lines.Text() {
		case "size":
			columns, rows, _ := term.GetSize(0)
			fmt.Printf("%dx%d\n", columns, rows)
		case "suspend": // as a full-screen agent does on reading Ctrl-Z
			_ = unix.Kill(os.Getpid(), unix.SIGSTOP)
		case "quit":
			os.Exit(7)
		}
	}
}

// session is a program whose output a test follows.
type session struct {
	*exec.Cmd
	t      *testing.T
	input  io.Writer
	output chan string
	unread string
}

func self(t *testing.T) string {
	name, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	return name
}

func follow(t *testing.T, cmd *exec.Cmd, input io.Writer, output io.Reader) *session {
	s := &session{Cmd: cmd, t: t, input: input, output: make(chan string, 1000)}
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	go func() {
		defer close(s.output)
		for buf := make([]byte, 4096); ; {
			n, err := output.Read(buf)
			if err != nil {
				return
			}
			s.output <- string(buf[:n])
		}
	}()
	return s
}

// onTerminal starts a program on a new pseudo-terminal.
func onTerminal(t *testing.T, args ...string) (*session, *os.File) {
	t.Parallel()
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "PS1=prompt$ ", "SELF=" + self(t)}
	terminal, err := pty.Start(cmd)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { terminal.Close() })
	return follow(t, cmd, terminal, terminal), terminal
}

// detached starts a program that has no terminal, as a supervisor would.
func detached(t *testing.T, args ...string) *session {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return start(t, cmd)
}

func start(t *testing.T, cmd *exec.Cmd) *session {
	input, _ := cmd.StdinPipe()
	output, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	return follow(t, cmd, input, output)
}

func (s *session) send(text string) { fmt.Fprint(s.input, text) }

// expect waits for text, and returns what came before it.
func (s *session) expect(text string) string {
	s.t.Helper()
	for {
		if before, after, found := strings.Cut(s.unread, text); found {
			s.unread = after
			return before
		}
		select {
		case more, open := <-s.output:
			if !open {
				s.t.Fatalf("the output ended without %q: %q", text, s.unread)
			}
			s.unread += more
		case <-time.After(30 * time.Second):
			s.t.Fatalf("still no %q after %q", text, s.unread)
		}
	}
}

func (s *session) kill(pid int, signal syscall.Signal) {
	s.t.Helper()
	if err := unix.Kill(pid, signal); err != nil {
		s.t.Fatal(err)
	}
}

// awaitReady waits until the agent runs and weir is passing signals to it.
func (s *session) awaitReady() {
	s.t.Helper()
	s.expect("ready")
	s.kill(s.Process.Pid, unix.SIGUSR1)
	s.expect("<SIGUSR1>")
}

// expectOnce waits for the agent to report a signal, and then sends another
// through weir, which would arrive after any copy of the first.
func (s *session) expectOnce(signal syscall.Signal) {
	s.t.Helper()
	s.expect("<" + unix.SignalName(signal) + ">")
	s.kill(s.Process.Pid, unix.SIGUSR1)
	if between := s.expect("<SIGUSR1>"); strings.Contains(between, "<") {
		s.t.Errorf("after %v the agent also got %q", signal, between)
	}
}

func TestTerminalKeysReachAgentOnce(t *testing.T) {
	s, _ := onTerminal(t, self(t), "weir", self(t), "agent")
	s.awaitReady()
	for range 5 {
		s.send("\x03")
		s.expectOnce(unix.SIGINT)
	}
	s.send("\x1c")
	s.expectOnce(unix.SIGQUIT)
}

func TestSignalToWeirAloneReachesAgentOnce(t *testing.T) {
	s, _ := onTerminal(t, self(t), "weir", self(t), "agent")
	s.awaitReady()
	for _, sig := range []syscall.Signal{unix.SIGTERM, unix.SIGHUP, unix.SIGINT, unix.SIGQUIT} {
		if !signal.Ignored(sig) { // as it may be by whatever started the tests
			s.kill(s.Process.Pid, sig)
			s.expectOnce(sig)
		}
	}
}

func TestSignalToWholeGroupReachesAgentOnce(t *testing.T) {
	s := detached(t, self(t), "weir", self(t), "agent")
	s.awaitReady()
	for range 5 {
		s.kill(-s.Process.Pid, unix.SIGTERM)
		s.expectOnce(unix.SIGTERM)
	}
}

func TestSignalToGroupDoesNotHideAnotherToWeir(t *testing.T) {
	s := detached(t, self(t), "weir", self(t), "agent")
	s.awaitReady()
	for range 50 {
		s.kill(s.Process.Pid, unix.SIGUSR1)
		s.kill(-s.Process.Pid, unix.SIGTERM)
		s.expect("<SIGUSR1>")
	}
}

func TestAgentSeesTerminalResized(t *testing.T) {
	s, terminal := onTerminal(t, self(t), "weir", self(t), "agent")
	s.awaitReady()
	if err := pty.Setsize(terminal, &pty.Winsize{Cols: 123, Rows: 45}); err != nil {
		t.Fatal(err)
	}
	s.expectOnce(unix.SIGWINCH)
	s.send("size\n")
	s.expect("123x45")
}

func TestSuspendedAgentReturnsToShellAndResumes(t *testing.T) {
	for name, keys := range map[string]string{"Ctrl-Z": "\x1a", "agent stops only itself": "suspend\n"} {
		t.Run(name, func(t *testing.T) {
			s, terminal := onTerminal(t, "/bin/sh", "-i")
			if err := pty.Setsize(terminal, &pty.Winsize{Cols: 123, Rows: 45}); err != nil {
				t.Fatal(err)
			}
			s.send(`"$SELF" weir "$SELF" agent` + "\n")
			s.expect("ready")
			for range 3 {
				s.send(keys)
				s.expect("prompt$ ")
				s.send("fg\n")
				s.expect("agent") // the shell names the job
				s.send("size\n")
				s.expect("123x45")
			}
			s.send("quit\n")
			s.expect("prompt$ ")
			s.send("echo status $?\n")
			s.expect("status 7")
		})
	}
}

func TestAgentStoppedAndContinuedFromOutsideCarriesOn(t *testing.T) {
	s := detached(t, self(t), "weir", "sh", "-c", `echo $$ is ready; read -r line; exit 7`)
	var pid int
	if _, err := fmt.Sscan(s.expect("is ready"), &pid); err != nil {
		t.Fatal(err)
	}
	s.kill(pid, unix.SIGSTOP)
	s.kill(pid, unix.SIGCONT)
	s.send("\n")
	s.expect("weir is done")
}

func TestStopAndContinueSentToWeirAloneReachAgent(t *testing.T) {
	cmd := exec.Command(self(t), "weir", self(t), "agent")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // a group without a parent in its session cannot be stopped
	s := start(t, cmd)
	s.awaitReady()
	s.kill(s.Process.Pid, unix.SIGTSTP)
	var state unix.WaitStatus
	for state == 0 { // as weir does only once the agent has
		if _, err := unix.Wait4(s.Process.Pid, &state, unix.WUNTRACED, nil); err != nil && err != unix.EINTR {
			t.Fatal(err)
		}
	}
	s.kill(s.Process.Pid, unix.SIGCONT)
	s.send("quit\n")
	s.expect("weir is done")
}

func TestHangUpStaysIgnoredUnderNohup(t *testing.T) {
	s := detached(t, "sh", "-c", `trap "" HUP; exec "$@"`, "-", self(t), "weir", "sh", "-c", `kill -HUP 0; echo survived`)
	s.expect("survived")
}

// A shell starts a background command with both of the terminal's signals ignored.
func TestBackgroundCommandStillIgnoresTheTerminalsSignals(t *testing.T) {
	s := detached(t, "sh", "-c", `"$@" & wait`, "-", self(t), "weir", "sh", "-c", `kill -INT $$; kill -QUIT $$; echo survived`)
	s.expect("survived")
}

func TestSuspendStaysIgnored(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells whether it is")
	}
	const show = "grep SigIgn /proc/self/status"
	out, err := exec.Command("sh", "-c", `trap "" TSTP; `+show+`; exec "$0" weir `+show, self(t)).Output()
	if lines := strings.Split(string(out), "\n"); err != nil || lines[0] != lines[1] {
		t.Errorf("want the same signals ignored without weir and with it, got %v and\n%s", err, out)
	}
}

func TestFamilyLivesUntilItsLastDescendantEnds(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("it has been run only on Linux")
	}
	dir := t.TempDir()
	family, stranger := NewFamily(), NewFamily()+1
	// The daemon has no parent, session, environment or open file from its ancestors.
	cmd := exec.Command("sh", "-c", `(setsid env -i /bin/sh -c "until [ -e $0/end ] || [ ! -d $0 ]; do sleep 0.01; done" &)`, dir)
	if err := errors.Join(family.startMember(cmd), cmd.Wait()); err != nil {
		t.Fatal(err)
	}
	if !family.IsAlive() || stranger.IsAlive() {
		t.Errorf("with the daemon running, its family is alive: %v, and another is: %v", family.IsAlive(), stranger.IsAlive())
	}
	if err := os.WriteFile(filepath.Join(dir, "end"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for deadline := time.Now().Add(30 * time.Second); family.IsAlive(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the family outlived its last member")
		}
	}
}

func TestKillingWeirKillsAgent(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux can tie a child to its parent")
	}
	s := detached(t, self(t), "weir", "sh", "-c", "echo ready; exec sleep 600")
	s.expect("ready")
	s.kill(s.Process.Pid, unix.SIGKILL)
	select {
	case <-s.output: // closed, once nobody holds the pipe
	case <-time.After(30 * time.Second):
		t.Error("the agent outlived weir")
	}
}

func TestEndingIsTheAgents(t *testing.T) {
	unrunnable := filepath.Join(t.TempDir(), "notes.txt")
	script, foreign := filepath.Join(t.TempDir(), "no first line"), filepath.Join(t.TempDir(), "foreign")
	if err := errors.Join(os.WriteFile(unrunnable, nil, 0o600),
		os.WriteFile(script, []byte("exit $2"), 0o700), os.WriteFile(foreign, []byte("\x7fELF\x00\n"), 0o700)); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		args       []string
		exit, says string
	}{
		{[]string{"sh", "-c", "exit 0"}, "exit status 0", "<nil>"},
		{[]string{"sh", "-c", "exit 42"}, "exit status 42", "<nil>"},
		{[]string{"sh", "-c", "kill -TERM $$"}, "signal: terminated", "<nil>"},
		{[]string{"sh", "-c", "kill -KILL $$"}, "signal: killed", "<nil>"},
		{[]string{"sh", "-c", "kill -ALRM $$"}, "exit status 142", "<nil>"},
		{[]string{"no-such-program"}, "exit status 127", "no-such-program: command not found"},
		{[]string{"./no-such-program"}, "exit status 127", "./no-such-program: no such file or directory"},
		{[]string{unrunnable}, "exit status 126", unrunnable + ": permission denied"},
		{[]string{script, "a b", "9"}, "exit status 9", "<nil>"},
		{[]string{foreign}, "exit status 126", foreign + ": exec format error"},
	} {
		cmd := exec.Command(self(t), append([]string{"weir"}, c.args...)...)
		out, _ := cmd.Output()
		if want := "weir is done: " + c.says + "\n"; cmd.ProcessState.String() != c.exit || string(out) != want {
			t.Errorf("%q: got %v and %q, want %s and %q", c.args, cmd.ProcessState, out, c.exit, want)
		}
	}
}

func TestLineModeEndsWhenProgramTakesScreen(t *testing.T) {
	control, terminal, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	defer control.Close()
	defer terminal.Close()
	before := LineMode(terminal)
	if _, err := term.MakeRaw(int(terminal.Fd())); err != nil {
		t.Fatal(err)
	}
	if after := LineMode(terminal); !before || after {
		t.Errorf("LineMode was %v and then %v, want true and then false", before, after)
	}
}
