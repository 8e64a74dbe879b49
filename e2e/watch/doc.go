// Package watch tests what weir shows and sends, with real processes, Prometheus,
// Chromium and tmux.
package watch
