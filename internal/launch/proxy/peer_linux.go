package proxy

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"
)

// isSameUser reports whether the connection from client to server, both on this
// machine, was made by the user that this process runs as. It looks the client's
// socket up in the kernel's table; see proc_net_tcp in the kernel's documentation.
func isSameUser(client string, server net.Addr) bool {
	const local, remote, state, uid, established = 1, 2, 3, 7, "01"
	from, to := tableForm(client), tableForm(server.String())
	// An IPv6 socket shows an IPv4 address at the end of a longer one.
	for file, prefix := range map[string]string{"/proc/net/tcp": "", "/proc/net/tcp6": "0000000000000000FFFF0000"} {
		table, _ := os.ReadFile(file) // without the table, nobody is recognised
		for line := range strings.Lines(string(table)) {
			// A socket that has been closed is shown as root's, whoever made it.
			if f := strings.Fields(line); len(f) > uid && f[local] == prefix+from && f[remote] == prefix+to && f[state] == established {
				return f[uid] == strconv.Itoa(os.Geteuid())
			}
		}
	}
	return false
}

// tableForm returns an IPv4 address and port as the kernel's table has them.
func tableForm(address string) string {
	parsed, err := netip.ParseAddrPort(address)
	if err != nil || !parsed.Addr().Is4() {
		return "unknown"
	}
	return fmt.Sprintf("%08X:%04X", binary.NativeEndian.Uint32(parsed.Addr().AsSlice()), parsed.Port())
}
