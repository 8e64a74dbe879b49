package weirtest_test

import (
	"fmt"
	"log"
	"net/http"
	"strings"

	"github.com/weir/weir/weirtest"
)

// A provider that is overloaded at first, and allows two calls a minute.
func Example() {
	p := weirtest.New(weirtest.Config{
		Limits: []weirtest.Limit{{Unit: weirtest.Requests, N: 2}},
		Faults: []weirtest.Fault{{Effect: weirtest.Status(529), Count: 1}},
	})
	defer p.Close()
	client := &http.Client{Transport: p.Transport()}

	for range 4 {
		resp, err := client.Post("https://provider.example/v1/messages", "application/json",
			strings.NewReader(`{"model":"claude","max_tokens":100,"messages":[{"role":"user","content":"Hi"}]}`))
		if err != nil {
			log.Print(err)
			return
		}
		resp.Body.Close()
		fmt.Printf("%d %q\n", resp.StatusCode, resp.Header.Get("anthropic-ratelimit-requests-remaining"))
	}
	fmt.Println("served:", p.Stats().Served)
	// Output:
	// 529 ""
	// 200 "1"
	// 200 "0"
	// 429 "0"
	// served: 2
}
