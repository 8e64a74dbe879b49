package weirhttp_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"

	"github.com/weir/weir"
	"github.com/weir/weir/weirhttp"
)

// Give the client to an SDK, as with option.WithHTTPClient, or use it directly.
func Example() {
	busy := true
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if busy {
			busy = false
			w.Header().Set("Retry-After", "0.1")
			w.WriteHeader(http.StatusTooManyRequests)
		}
	}))
	defer api.Close()
	state, _ := os.MkdirTemp("", "weir")
	defer os.RemoveAll(state)

	w, err := weir.Open(weir.Options{State: state})
	if err != nil {
		log.Panic(err)
	}
	defer w.Close()
	transport, err := weirhttp.New(w, weirhttp.Options{
		Upstreams: []weirhttp.Upstream{{Name: "rates", URL: api.URL}},
	})
	if err != nil {
		log.Panic(err)
	}
	client := &http.Client{Transport: transport}

	resp, err := client.Get(api.URL + "/usd")
	if err != nil {
		log.Panic(err)
	}
	defer resp.Body.Close()
	fmt.Println(resp.Status, "from", resp.Header.Get("Weir-Source"), "in", resp.Header.Get("Weir-Attempts"), "attempts")
	// Output: 200 OK from rates in 2 attempts
}
