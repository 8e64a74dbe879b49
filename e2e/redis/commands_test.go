package redis

import (
	"encoding/json"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/weir/weir/e2e/harness"
	"github.com/weir/weir/internal/drill"
	"github.com/weir/weir/internal/testkit/certtest"
	"github.com/weir/weir/internal/testkit/redistest"
	"github.com/weir/weir/weirtest"
)

const password = "hunter2"

func TestNoCommandShowsThePassword(t *testing.T) {
	redis, dead := redistest.Start(t, redistest.Options{Password: password}), redistest.Start(t, redistest.Options{Password: password})
	dead.Kill()
	provider := weirtest.Start(t, weirtest.Config{})
	for name, c := range map[string]struct{ state, statusSays string }{
		"working":      {redis.URL() + longTimeout, "No calls yet"},
		"down":         {dead.URL() + longTimeout, "connection refused"},
		"wrong":        {"redis://:not-" + password + "@" + redis.Addr() + longTimeout, "WRONGPASS"},
		"unescaped":    {"redis://:" + password + "/x@" + redis.Addr(), "escaped"},
		"no host":      {"redis://:" + password, "malformed"},
		"one slash":    {"redis:/:" + password + "@" + redis.Addr(), "Redis URL"},
		"bad option":   {redis.URL() + "?colour=red", "colour"},
		"other scheme": {"mysql://:" + password + "@" + redis.Addr(), "scheme"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t, c.state, provider.URL(), "")
			for _, args := range [][]string{
				{"status"}, {"status", "--json"}, {"check"}, {"env"}, {"trip", "x"}, {"reset", "x"},
				{"run", "--", harness.Need(t, "true")}, {"serve", "--token-file", "absent"}, {"status", "--help"},
			} {
				out, _ := f.Command(t, args...).CombinedOutput() // many are meant to fail
				if strings.Contains(string(out), password) {
					t.Errorf("weir %v shows the password:\n%s", args, out)
				}
				if len(args) == 1 && args[0] == "status" && !strings.Contains(string(out), c.statusSays) {
					t.Errorf("weir status does not say %q:\n%s", c.statusSays, out)
				}
			}
		})
	}
}

func TestRunPassesItsRedisOnInTheEnvironment(t *testing.T) {
	state := redistest.Start(t, redistest.Options{Password: password}).URL() + longTimeout
	f := newFleet(t, "", weirtest.Start(t, weirtest.Config{}).URL(), "")
	if out := output(t, f, "run", "--state", state, "--", harness.Need(t, "printenv"), "WEIR_STATE"); !strings.HasPrefix(string(out), state+"\n") {
		t.Errorf("the agent's WEIR_STATE is %s", out)
	}
}

func TestGatewaysShareFiguresOverTLSWithAPassword(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("SSL_CERT_FILE is for Linux")
	}
	ca := certtest.NewAuthority(t)
	redis := redistest.Start(t, redistest.Options{Password: password + " /?#", Authority: ca})
	f := newFleet(t, redis.URL()+longTimeout, weirtest.Start(t, weirtest.Config{}).URL(), "")
	if out := output(t, f, "status"); !strings.Contains(string(out), "unknown authority") {
		t.Errorf("without trust in the authority, weir status printed %s", out)
	}

	f.Env = []string{"SSL_CERT_FILE=" + ca.File}
	gateways := f.Start(t, 2)
	callEach(t, gateways)
	harness.Eventually(t, "both calls to be counted", func() bool {
		d := status(t, f).Dependencies
		return len(d) == 1 && d[0].Calls == 2
	})
	redis.Kill()
	harness.Eventually(t, "a warning", func() bool { return strings.Contains(fmt.Sprint(gateways[0].Log()), "unusable") })
	for _, r := range gateways[0].Log() {
		if r.Level == "" || strings.Contains(fmt.Sprint(r), password) {
			t.Errorf("not JSON, or holds the password: %v", r)
		}
	}
}

func TestDrillUsesRedisUnderKeysOfItsOwn(t *testing.T) {
	redis := redistest.Start(t, redistest.Options{})
	f := newFleet(t, "", weirtest.Start(t, weirtest.Config{}).URL(), "")
	args := []string{"drill", "requests", "--json", "--agents", "2", "--calls", "2", "--state", redis.URL() + longTimeout}
	var result struct{ With drill.Result }
	if out, err := f.Command(t, args...).Output(); err != nil || json.Unmarshal(out, &result) != nil || result.With.Served != 4 {
		t.Fatalf("%v: %s", err, out)
	}
	if keys := redis.Client().Keys(t.Context(), "weir-drill-*{cells}").Val(); len(keys) != 1 {
		t.Errorf("the drill's lists of dependencies are %v, want one", keys)
	}
	if f.State = redis.URL() + longTimeout; len(status(t, f).Dependencies) > 0 {
		t.Error("the drill shows in the team's status")
	}

	redis.Kill()
	if out, err := f.Command(t, args...).CombinedOutput(); err == nil {
		t.Errorf("the drill ran without Redis:\n%s", out)
	}
}
