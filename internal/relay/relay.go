// Package relay carries connections from containers to the private listener, which they cannot reach themselves.
package relay

import (
	"io"
	"net"
	"sync"

	"github.com/rouse-dev/rouse/internal/socket"
)

// Serve joins each connection to a new one to an address, until the listener is closed.
func Serve(listener net.Listener, network, address string) error {
	for {
		from, err := listener.Accept()
		if err != nil {
			return err
		}
		go func() {
			defer from.Close()
			to, err := net.Dial(network, address)
			if err != nil {
				return // the caller sees its connection closed
			}
			defer to.Close()
			var both sync.WaitGroup
			both.Go(func() { pour(to, from) })
			both.Go(func() { pour(from, to) })
			both.Wait()
		}()
	}
}

// pour passes on an end in one direction, and an error in both.
func pour(to, from net.Conn) {
	if _, err := io.Copy(to, from); err != nil || to.(socket.HalfCloser).CloseWrite() != nil {
		to.Close()
		from.Close()
	}
}
