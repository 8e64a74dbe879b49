// Package resident keeps a process that mostly waits from holding its whole
// executable in memory.
//
// Starting runs a little code from every package, and Linux maps the neighbours of
// each page that is touched, so most of the executable is resident before main. Few
// of those pages are used again.
package resident
