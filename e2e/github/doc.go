// Package github tests google/go-github on weirhttp and through the gateway,
// against a simulation of GitHub's limits.
package github
