//go:build unix

package mcp

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/weir/weir/e2e/harness"
)

func TestWriteOutlastsASleepLongerThanItsTimeout(t *testing.T) {
	weir := make(chan *os.Process, 1)
	server := serverFor(t, func(w http.ResponseWriter, _ *http.Request) {
		p := <-weir
		stopped := p.Signal(syscall.SIGSTOP)
		time.Sleep(5 * time.Second)
		if err := errors.Join(stopped, p.Signal(syscall.SIGCONT)); err != nil {
			t.Error(err)
		}
		time.Sleep(200 * time.Millisecond)
		fmt.Fprint(w, "done")
	})
	a := connect(t, revisions[0], harness.Env(t), append([]string{"--timeout", "3s", "--"}, server...)...)
	weir <- a.weir.Process
	text, _ := a.call("send", nil)
	wantText(t, text, "done")
}
