package peer

import (
	"crypto/tls"
	"net"

	"github.com/rouse-dev/rouse/internal/socket"
)

// Listener secures a listener. Its connections hide their TLS from net/http, which then takes
// either version of HTTP as it would in the clear, as upstream.NewPeer expects.
func Listener(inner net.Listener, config *tls.Config) net.Listener {
	return listener{tls.NewListener(inner, config)}
}

type listener struct{ net.Listener }

func (l listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return struct{ socket.HalfCloser }{conn.(*tls.Conn)}, nil
}
