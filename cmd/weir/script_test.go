package main

import (
	"bufio"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/weir/weir/weirtest"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"weir": main, "agent": playAgent}) }

// TestScripts runs testdata/script. Each script has a home, a state and a
// simulated provider at $PROVIDER, which is the upstream sim in $WEIR_CONFIG.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:                 filepath.Join("testdata", "script"),
		RequireExplicitExec: true,
		Condition: func(name string) (bool, error) {
			if name != "root" {
				return false, fmt.Errorf("unknown condition %q", name)
			}
			return os.Geteuid() == 0, nil
		},
		Setup: setUpWorld,
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"serve": startServe, "interrupt": interruptServe, "call": call,
			"until": until, "remember": remember, "damage": damage, "outage": outage,
		},
	})
}

// world is what a script's commands share.
type world struct {
	provider  *weirtest.Provider
	gateway   *exec.Cmd
	log       io.Reader // the rest of the gateway's standard error
	endOutage func()
}

func worldOf(ts *testscript.TestScript) *world { return ts.Value("world").(*world) }

func setUpWorld(env *testscript.Env) error {
	w := &world{provider: weirtest.New(weirtest.Config{
		Limits: []weirtest.Limit{{N: 500}},
	})}
	if err := w.provider.Listen(); err != nil {
		return err
	}
	env.Defer(w.provider.Close)
	env.Values["world"] = w
	home := filepath.Join(env.WorkDir, "home")
	env.Setenv("HOME", home)
	env.Setenv("AppData", home)
	env.Setenv("PROVIDER", w.provider.URL())
	env.Setenv("WEIR_STATE", filepath.Join(env.WorkDir, "state"))
	env.Setenv("WEIR_CONFIG", filepath.Join(env.WorkDir, "sim.yaml"))
	env.Setenv("GORACE", "atexit_sleep_ms=0")
	sim := "upstreams:\n  sim:\n    url: " + w.provider.URL() + "\n    api: openai\n"
	more, _ := os.ReadFile(filepath.Join(env.WorkDir, "sim.yaml")) // a script may add to sim's settings
	return os.WriteFile(env.Getenv("WEIR_CONFIG"), append([]byte(sim), more...), 0o600)
}

// startServe starts weir serve with these flags, and sets $GATEWAY and $LISTEN.
func startServe(ts *testscript.TestScript, _ bool, flags []string) {
	cmd := exec.Command("weir", append([]string{"serve", "--listen", "0"}, flags...)...)
	cmd.Dir = ts.MkAbs(".")
	for _, name := range []string{"HOME", "WEIR_STATE", "WEIR_CONFIG", "WEIR_TOKEN", "SIM_KEY", "GORACE", "SYSTEMROOT"} {
		cmd.Env = append(cmd.Env, name+"="+ts.Getenv(name))
	}
	stderr, err := cmd.StderrPipe()
	ts.Check(err)
	ts.Check(cmd.Start())
	ts.Defer(func() {
		if cmd.ProcessState == nil && cmd.Process.Kill() == nil {
			_ = cmd.Wait() // it was killed
		}
	})
	for log := bufio.NewReader(stderr); ; {
		line, err := log.ReadString('\n')
		fmt.Fprint(ts.Stderr(), line)
		ts.Check(err)
		if _, address, ok := strings.Cut(strings.TrimSpace(line), "listening on http://"); ok {
			ts.Setenv("LISTEN", address)
			ts.Setenv("GATEWAY", "http://"+address)
			worldOf(ts).gateway, worldOf(ts).log = cmd, log
			return
		}
	}
}

// interruptServe checks that the gateway ends well, and prints the rest of its log.
func interruptServe(ts *testscript.TestScript, _ bool, _ []string) {
	w := worldOf(ts)
	ts.Check(w.gateway.Process.Signal(os.Interrupt))
	_, err := io.Copy(ts.Stderr(), w.log)
	ts.Check(err)
	ts.Check(w.gateway.Wait())
}

// call asks the model m for a chat completion at a base URL, with the headers
// that follow, and prints the reply. With a last argument of "later" it does not wait.
func call(ts *testscript.TestScript, neg bool, args []string) {
	req, err := http.NewRequest(http.MethodPost, args[0]+"/v1/chat/completions",
		strings.NewReader(`{"model":"m","messages":[{"role":"user","content":"hi"}]}`))
	ts.Check(err)
	for _, header := range args[1:] {
		if name, value, ok := strings.Cut(header, ": "); ok {
			req.Header.Set(name, value)
		}
	}
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: time.Minute}
	if args[len(args)-1] == "later" {
		go func() {
			if resp, err := client.Do(req); err == nil {
				resp.Body.Close()
			}
		}()
		return
	}
	resp, err := client.Do(req)
	ts.Check(err)
	defer resp.Body.Close()
	ts.Check(resp.Write(ts.Stdout()))
	if log := worldOf(ts).provider.Log(); len(log) > 0 {
		fmt.Fprintf(ts.Stdout(), "\nprovider: %d calls, the last with key %q\n", len(log), log[len(log)-1].Request.Key)
	}
	if (resp.StatusCode != http.StatusOK) != neg {
		ts.Fatalf("unexpected %s", resp.Status)
	}
}

// until runs a program again and again, until its output holds the first argument.
func until(ts *testscript.TestScript, _ bool, args []string) {
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		ts.Check(ts.Exec(args[1], args[2:]...))
		if strings.Contains(ts.ReadFile("stdout"), args[0]) {
			return
		}
	}
	ts.Fatalf("never saw %q", args[0])
}

// remember keeps the last output in a variable.
func remember(ts *testscript.TestScript, _ bool, args []string) {
	ts.Setenv(args[0], ts.ReadFile("stdout"))
}

// outage begins or ends a run of 503s.
func outage(ts *testscript.TestScript, neg bool, _ []string) {
	if w := worldOf(ts); neg {
		w.endOutage()
	} else {
		w.endOutage = w.provider.Inject(weirtest.Fault{Effect: weirtest.Status(http.StatusServiceUnavailable)})
	}
}

// damage spoils each file of the state in the way that its argument names.
func damage(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(filepath.Walk(ts.Getenv("WEIR_STATE"), func(path string, info fs.FileInfo, err error) error {
		switch {
		case err != nil || info.IsDir():
			return err
		case args[0] == "truncate":
			return os.Truncate(path, info.Size()/1000)
		case args[0] == "read-only":
			return os.Chmod(path, 0o400)
		}
		f, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		defer f.Close()
		_, err = f.WriteString(strings.Repeat("garbage!", 1<<14))
		return err
	}))
}
