// Package gateway is the one hop between a client and an instance. It finds a request's revision
// by host, gets a slot from that revision's pool, and passes the request and its answer on.
package gateway

import (
	"context"
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rouse-dev/rouse/internal/express"
)

// Gateway makes the servers for the listeners.
type Gateway struct {
	Table        *Table
	Certificates *Certificates
	Log          *slog.Logger
	// TrustedProxies may say whom they forward for.
	TrustedProxies []netip.Prefix
	MaxHeaderBytes int
	HeaderTimeout  time.Duration
	// Peers is nil unless the table's fleet is shared.
	Peers Peers
	// Observer may be nil.
	Observer Observer

	leaving atomic.Bool
	tunnels atomic.Int64
}

// Leave has each connection closed after its next answer, which unlike closing an idle one can cross no request.
func (g *Gateway) Leave() { g.leaving.Store(true) }

// Tunnels counts the connections that have switched protocol, which a server's Shutdown does not wait for.
func (g *Gateway) Tunnels() int64 { return g.tunnels.Load() }

// peer is what is known of a connection, worked out once for all its requests.
type peer struct {
	address   string // for X-Forwarded-For
	forwarded string // the same, as a parameter of Forwarded
	trusted   bool
}

type peerKey struct{}

// clientIdleTimeout is longer than that of any common load balancer, which must be the one to close first.
const clientIdleTimeout = 15 * time.Minute

// Server returns a server for a listener with no TLS. Only a private one serves cluster-local hosts.
func (g *Gateway) Server(private bool) *express.Server { return express.New(g.httpServer(private)) }

// TLSServer returns a public server.
func (g *Gateway) TLSServer() *express.Graceful {
	server := g.httpServer(false)
	server.TLSConfig = g.tlsConfig()
	return express.NewGraceful(server)
}

func (g *Gateway) httpServer(private bool) *http.Server {
	server := &http.Server{
		Handler:           g.handler(private),
		Protocols:         &http.Protocols{},
		ReadHeaderTimeout: g.HeaderTimeout,
		IdleTimeout:       clientIdleTimeout,
		MaxHeaderBytes:    g.MaxHeaderBytes,
		ErrorLog:          log.New(serverLog{g.Log}, "", 0),
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, peerKey{}, g.peer(conn.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap().WithZone("")))
		},
		DisableGeneralOptionsHandler: true,
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	return server
}

// serverLog keeps the faults of clients, which anybody can cause at will, out of the ordinary log.
type serverLog struct{ log *slog.Logger }

func (s serverLog) Write(line []byte) (int, error) {
	text, level := strings.TrimSpace(string(line)), slog.LevelDebug
	for _, ours := range []string{"http: panic", "http2: panic", "http: Accept"} {
		if strings.HasPrefix(text, ours) {
			level = slog.LevelError
		}
	}
	s.log.Log(context.Background(), level, text)
	return len(line), nil
}

func (g *Gateway) peer(address netip.Addr) *peer {
	p := &peer{
		address: address.String(), forwarded: "for=" + address.String(),
		trusted: slices.ContainsFunc(g.TrustedProxies, func(prefix netip.Prefix) bool { return prefix.Contains(address) }),
	}
	if address.Is6() {
		p.forwarded = `for="[` + p.address + `]"`
	}
	return p
}
