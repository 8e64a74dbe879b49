package peer

import (
	"fmt"
	"os/exec"

	"github.com/weir/weir/internal/drill"
	"github.com/weir/weir/weirtest"
)

// PortkeyAddress is Portkey's default, and free in a new namespace.
const PortkeyAddress = "127.0.0.1:8787"

// Portkey returns the command of Portkey's gateway.
func Portkey() *exec.Cmd {
	return exec.Command("node", "peers/node_modules/@portkey-ai/gateway/build/start-server.js", "--headless")
}

// ViaPortkey gives Portkey its best settings for a swarm: the most retries that
// it allows, and obedience to Retry-After. By default it has neither.
func ViaPortkey(providerURL string, d weirtest.Dialect) drill.Endpoint {
	provider := "openai"
	if d == weirtest.Messages {
		provider = "anthropic"
	}
	return drill.Endpoint{URL: "http://" + PortkeyAddress, Header: map[string]string{
		"X-Portkey-Config": fmt.Sprintf(
			`{"provider":%q,"api_key":"made-up","custom_host":%q,"retry":{"attempts":5,"use_retry_after_header":true}}`,
			provider, providerURL+"/v1"),
	}}
}
