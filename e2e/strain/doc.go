// Package strain tests the weir binary under heavy load, long use and a failing
// machine. It reads /proc, so it runs only on Linux.
package strain
