package main

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// awaitHangUp blocks until out, if it is a pipe or a socket, has lost its reader. It returns
// false if that cannot be watched.
func awaitHangUp(out *os.File) (hungUp bool) {
	raw, err := out.SyscallConn()
	if err != nil {
		return false
	}
	_ = raw.Control(func(fd uintptr) {
		watched := []unix.PollFd{{Fd: int32(fd)}} // A hang-up is reported without being asked for.
		for err = unix.EINTR; errors.Is(err, unix.EINTR); {
			_, err = unix.Poll(watched, -1)
		}
		hungUp = watched[0].Revents&(unix.POLLERR|unix.POLLHUP) != 0
	})
	return hungUp
}
