package compat

import (
	"archive/tar"
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/weirhttp"
	"github.com/weir/weir/weirtest"
)

var write = flag.Bool("write", false, "write the state of each version that has none")

const archiveName = "state.tar.zst"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func loadConfig(t *testing.T, version string) *config.Config {
	t.Setenv("MAIN_KEY", "made-up")
	t.Setenv("SPARE_KEY", "made-up-too")
	c, err := config.Load(filepath.Join(version, "weir.yaml"))
	check(t, err)
	return c
}

// process is weir on some state, in front of a provider in memory.
type process struct {
	*weir.Weir
	t        *testing.T
	url      string // of the first upstream
	provider *weirtest.Provider
	client   *http.Client
	warnings strings.Builder
}

// start opens the State or the Store of where. It sends alarms nowhere.
func start(t *testing.T, c *config.Config, where weir.Options) *process {
	p := &process{t: t, url: c.Upstreams()[0].URL, provider: weirtest.New(weirtest.Config{
		Limits: []weirtest.Limit{{N: 500}}, Latency: weirtest.Range{Min: time.Second},
	})}
	t.Cleanup(p.provider.Close)
	alarms := c.Alarms
	alarms.Webhook, alarms.Command = "", nil
	var err error
	p.Weir, err = weir.Open(weir.Options{
		State: where.State, Store: where.Store, Agent: "writer", Alarms: alarms,
		Logger: slog.New(slog.NewTextHandler(&p.warnings, &slog.HandlerOptions{Level: slog.LevelWarn})),
	})
	check(t, err)
	t.Cleanup(func() { p.Close() })
	fallbacks, err := c.Fallbacks(nil)
	check(t, err)
	transport, err := weirhttp.New(p.Weir, weirhttp.Options{Upstreams: c.Upstreams(), Fallbacks: fallbacks, Base: p.provider.Transport()})
	check(t, err)
	p.client = &http.Client{Transport: transport}
	return p
}

// outcome reads an answer, and returns how it was degraded or refused, or its status.
func (p *process) outcome(resp *http.Response, err error) (outcome, body string) {
	check(p.t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	check(p.t, err)
	return cmp.Or(resp.Header.Get("Weir-Degraded"), resp.Header.Get("Weir-Error"), fmt.Sprint(resp.StatusCode)), string(text)
}

func (p *process) ask(model, question string) (outcome, body string) {
	request := fmt.Sprintf(`{"model":%q,"messages":[{"role":"user","content":%q}]}`, model, question)
	return p.outcome(p.client.Post(p.url+"/chat/completions", "application/json", strings.NewReader(request)))
}

func (p *process) quote() (outcome, body string) {
	return p.outcome(p.client.Get("https://quotes.example/today"))
}

// play makes five minutes of history: calls that succeed, an outage that raises
// an alarm and is still going on, and a trip by hand.
func (p *process) play() {
	p.quote()
	for range 3 {
		p.ask("big", "Where is Madrid?")
		time.Sleep(time.Minute)
	}
	p.provider.Inject(weirtest.Fault{Effect: weirtest.Status(503), When: func(r *weirtest.Request) bool { return r.Model == "big" }})
	for range 4 {
		p.ask("big", "Where is Lima?")
		time.Sleep(30 * time.Second)
	}
	_, err := p.Trip("main/held", 12*time.Hour)
	check(p.t, err)
}

func writeState(t *testing.T, version string) {
	archive := filepath.Join(version, archiveName)
	if _, err := os.Stat(archive); !errors.Is(err, fs.ErrNotExist) {
		return
	}
	c, dir := loadConfig(t, version), t.TempDir()
	synctest.Test(t, func(t *testing.T) { start(t, c, weir.Options{State: dir}).play() })

	file, err := os.Create(archive)
	check(t, err)
	compressed, err := zstd.NewWriter(file, zstd.WithEncoderLevel(zstd.SpeedBestCompression))
	check(t, err)
	files := tar.NewWriter(compressed)
	check(t, errors.Join(files.AddFS(os.DirFS(dir)), files.Close(), compressed.Close(), file.Close()))
}

// unpack returns a copy of a version's state folder.
func unpack(t *testing.T, version string) string {
	file, err := os.Open(filepath.Join(version, archiveName))
	check(t, err)
	defer file.Close()
	plain, err := zstd.NewReader(file)
	check(t, err)
	defer plain.Close()

	dir := t.TempDir()
	for files := tar.NewReader(plain); ; {
		h, err := files.Next()
		if errors.Is(err, io.EOF) {
			return dir
		}
		check(t, err)
		path := filepath.Join(dir, h.Name)
		if h.Typeflag == tar.TypeDir {
			check(t, os.MkdirAll(path, 0o700))
			continue
		}
		data, err := io.ReadAll(files)
		check(t, err)
		// A cached answer's time is when it expires.
		check(t, errors.Join(os.WriteFile(path, data, 0o600), os.Chtimes(path, time.Time{}, h.ModTime)))
	}
}
