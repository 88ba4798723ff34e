// Package socket reads and writes a TCP connection without waking the runtime's monitor thread.
// An ordinary system call does that whenever the process has been idle, and a proxy with light
// traffic is idle twice in every request.
package socket

import "net"

// HalfCloser is a connection that can end its writing and go on reading.
type HalfCloser interface {
	net.Conn
	CloseWrite() error
}
