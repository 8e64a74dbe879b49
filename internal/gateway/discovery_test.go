package gateway

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/weir/weir/internal/testkit/certtest"
)

func TestLatestGatewayThatAnswersIsFound(t *testing.T) {
	dir := Registry(filepath.Join(t.TempDir(), "gateways"))
	if c, ok := dir.Running(t.Context()); ok {
		t.Fatalf("found %v in no folder", c)
	}
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer other.Close()
	older, newer := start(t, setup{}).Address().URL, start(t, setup{}).Address().URL
	for i, url := range []string{older, newer, other.URL} {
		if err := dir.Put(Registration{URL: url, Token: "t0ken", Started: time.Unix(int64(i), 0)}); err != nil {
			t.Fatal(err)
		}
	}
	if c, _ := dir.Running(t.Context()); c.URL != newer || c.Token != "t0ken" {
		t.Errorf("found %v, want %s", c, newer)
	}
	if err := os.WriteFile(dir.file(newer), []byte("garbage"), 0o600); err != nil {
		t.Fatal(err)
	}
	if c, _ := dir.Running(t.Context()); c.URL != older {
		t.Errorf("found %v, want %s", c, older)
	}
}

func TestGatewayWithAPrivateAuthorityIsFound(t *testing.T) {
	certificate := certtest.NewAuthority(t).Issue("127.0.0.1").Certificate
	dir, gateway := Registry(t.TempDir()), start(t, setup{Options: Options{Certificate: &certificate}})
	if err := dir.Put(Registration{URL: gateway.Address().URL}); err != nil {
		t.Fatal(err)
	}
	if _, ok := dir.Running(t.Context()); !ok {
		t.Error("it was not found")
	}
	gateway.Close()
	if _, ok := dir.Running(t.Context()); ok {
		t.Error("it was found after it had stopped")
	}
}

func TestRegistrationIsPrivate(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no file modes")
	}
	dir, registration := Registry(filepath.Join(t.TempDir(), "gateways")), Registration{URL: "http://[::1]:1", Token: "t0ken"}
	if err := dir.Put(registration); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{string(dir), dir.file(registration.URL)} {
		if mode := must(os.Stat(path)).Mode(); mode&0o077 != 0 {
			t.Errorf("%s is %s", path, mode)
		}
	}
	if err := os.Chmod(dir.file(registration.URL), 0o666); err != nil {
		t.Fatal(err)
	}
	if dir.Get(registration.URL).Token != "" {
		t.Error("a registration that anyone could have written was believed")
	}
}
