package main

import (
	"context"
	"fmt"
	"net"
	"os/exec"
	"time"

	"github.com/weir/weir/internal/drill"
	"github.com/weir/weir/weirtest"
)

// portkeyAddress is Portkey's default, and free in a namespace of our own.
const portkeyAddress = "127.0.0.1:8787"

// startPortkey returns once the gateway is listening.
func startPortkey(ctx context.Context) (stop func(), err error) {
	cmd := exec.CommandContext(ctx, "node", "peers/node_modules/@portkey-ai/gateway/build/start-server.js", "--headless")
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("starting Portkey: %w", err)
	}
	stop = func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	for start := time.Now(); ctx.Err() == nil && time.Since(start) < time.Minute; time.Sleep(100 * time.Millisecond) {
		if conn, err := net.Dial("tcp", portkeyAddress); err == nil {
			conn.Close()
			return stop, nil
		}
	}
	stop()
	return nil, fmt.Errorf("%s did not start listening", cmd)
}

// viaPortkey gives Portkey its best settings for this load: the most retries
// that it allows, and obedience to Retry-After. By default it has neither.
func viaPortkey(providerURL string, d weirtest.Dialect) drill.Endpoint {
	provider := "openai"
	if d == weirtest.Messages {
		provider = "anthropic"
	}
	return drill.Endpoint{URL: "http://" + portkeyAddress, Header: map[string]string{
		"X-Portkey-Config": fmt.Sprintf(
			`{"provider":%q,"api_key":"made-up","custom_host":%q,"retry":{"attempts":5,"use_retry_after_header":true}}`,
			provider, providerURL+"/v1"),
	}}
}
