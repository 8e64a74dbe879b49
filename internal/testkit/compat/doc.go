// Package compat tests that what earlier versions stored still opens. Nothing in
// testdata is ever changed.
//
// Each folder testdata/vN has a configuration that uses every key of its day, and a
// state folder that was written under it. A new format gets a new folder: give it a
// weir.yaml, and then run
//
//	go test ./internal/testkit/compat -write
//
// testdata/released/v1 was written by the weir command of commit 63161b7. It has a
// state folder and a Redis, each with an open circuit, an alarm, a hold, a part-used
// limit and a cached answer, and what that command's status and events printed for them.
package compat
