//go:build !linux

package main

import "os"

// awaitHangUp returns false, as only Linux is known to report a lost reader without a write.
func awaitHangUp(*os.File) (hungUp bool) { return false }
