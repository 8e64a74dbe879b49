package mcp

import "github.com/weir/weir/internal/launch"

// gatewayVariables stands in for o.GatewayVariables until the command sets it.
func gatewayVariables(o Options) []string {
	if o.GatewayVariables != nil {
		return o.GatewayVariables
	}
	var names []string
	for _, v := range launch.Variables("") {
		names = append(names, v.Name)
	}
	return names
}
