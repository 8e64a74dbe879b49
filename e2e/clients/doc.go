// Package clients runs Python and Node libraries and everyday programs, unmodified,
// under plain weir run, against providers' real host names. Those lead to a simulated
// provider, in a network namespace that has nothing but loopback.
//
// It needs Linux, Node 20 or later with npm, micromamba, git and curl, and root or
// unprivileged user namespaces. It installs the pinned libraries itself.
package clients
