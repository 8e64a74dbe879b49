// Package agents tests weir run with real coding agents, installed from npm at
// the versions in package.json. It needs Linux, since the agents run only in a
// network namespace that has nothing but loopback.
package agents
