package server

import (
	"errors"
	"fmt"
	"net"
	"syscall"
)

// listeners are the gateway's.
type listeners struct {
	public, tls, private net.Listener // tls may be nil
}

// listen opens a listener, which is closed when the server stops.
func (s *Server) listen(flag, address string) (l net.Listener, err error) {
	if l = s.inherited[flag]; l == nil {
		l, err = open(flag, address)
	}
	if err == nil {
		s.listening[flag] = l
		s.onStop(func() { l.Close() })
	}
	return l, err
}

// bequeath returns copies of the listeners, which outlast a stop.
func (s *Server) bequeath() (map[string]net.Listener, error) {
	copies := map[string]net.Listener{}
	for flag, l := range s.listening {
		file, err := l.(*net.TCPListener).File()
		if err != nil {
			return nil, err
		}
		copies[flag], err = net.FileListener(file)
		if file.Close(); err != nil {
			return nil, err
		}
	}
	return copies, nil
}

// open's errors name the flag that gave the address.
func open(flag, address string) (l net.Listener, err error) {
	// An empty address would mean every interface, which nobody should get by accident.
	if _, _, err = net.SplitHostPort(address); err == nil {
		l, err = net.Listen("tcp", address)
	}
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("%s is already in use; stop what is listening there, or choose another address with %s", address, flag)
	} else if err != nil {
		return nil, fmt.Errorf("cannot listen on %q: %w; give %s a HOST:PORT that this user may use", address, err, flag)
	}
	return l, nil
}

// listenForRequests comes early, so that a port in use is told at once, and so that
// a request that comes during a restart waits instead of being refused.
func (s *Server) listenForRequests() (l listeners, err error) {
	o := &s.options
	if l.public, err = s.listen("--listen", o.Listen); err == nil && o.ListenTLS != "" {
		l.tls, err = s.listen("--listen-tls", o.ListenTLS)
	}
	if err == nil {
		l.private, err = s.listen("--private-listen", o.PrivateListen)
	}
	s.Gateway, s.GatewayTLS, s.Private = url("http", l.public), url("https", l.tls), url("http", l.private)
	return l, err
}

// port is 0 for no listener.
func port(l net.Listener) int {
	if l == nil {
		return 0
	}
	return l.Addr().(*net.TCPAddr).Port
}

// url is how this machine reaches a listener, or "" for none.
func url(scheme string, l net.Listener) string {
	if l == nil {
		return ""
	}
	address := *l.Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	return scheme + "://" + address.String()
}
