// Package compat tests that what earlier versions stored still opens.
//
// Each folder in testdata has a configuration that uses every key of its day, and
// a state folder that was written under it. Neither is ever changed. A new format
// gets a new folder: give it a weir.yaml, and then run
//
//	go test ./internal/testkit/compat -write
package compat
