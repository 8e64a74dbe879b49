// Package differential runs ordinary work without weir and with it, on default settings.
// What succeeds without weir must give the same result with it, and be carried out as
// many times.
//
// Much of the work is slow on purpose, since that is what timeouts cut short. All of it
// runs at once, so the suite takes a little over two minutes.
package differential
