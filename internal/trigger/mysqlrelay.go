package trigger

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/rouse-dev/rouse/internal/identity"
)

// A packet is three bytes of length, one of sequence, and a body.
const (
	mysqlHeadSize       = 4
	mysqlTLSRequestSize = mysqlHeadSize + 32
)

// mysqlRelay stands between MySQL's client and a server. The client allocates for as many columns as are announced,
// which could end Rouse, and has no hook before it does. To read the packets, the relay must hold the server's TLS.
// The client gets another, in memory, and so still decides for itself when it is safe to send a password.
type mysqlRelay struct {
	toServer, toClient *tls.Config // nil with no TLS
	limit              int64
}

// relayMySQL makes a client's connections go through a relay.
func relayMySQL(config *mysql.Config, limit int64) error {
	r := &mysqlRelay{toServer: config.TLS, limit: limit}
	if config.DialFunc = r.dial; config.TLS == nil {
		return nil
	}
	text, err := identity.SelfSign(nil, nil, time.Now(), time.Hour)
	if err != nil {
		return err
	}
	pair, err := tls.X509KeyPair(text, text)
	// A pipe has no buffer for a ticket that the client is not yet reading.
	r.toClient = &tls.Config{Certificates: []tls.Certificate{pair}, SessionTicketsDisabled: true}
	config.TLS = &tls.Config{InsecureSkipVerify: true} // its peer is the relay
	return err
}

// relayedConn is the client's end. Closing it ends the relay, even while that waits for the server.
type relayedConn struct {
	net.Conn
	server net.Conn
}

func (c relayedConn) Close() error {
	c.server.Close() // the relay may have done so
	return c.Conn.Close()
}

func (r *mysqlRelay) dial(ctx context.Context, network, address string) (net.Conn, error) {
	server, err := dial(ctx, network, address)
	if err != nil {
		return nil, err
	}
	near, far := net.Pipe()
	go func() {
		defer far.Close()
		defer server.Close()
		r.run(far, server)
	}()
	return relayedConn{near, server}, nil
}

func (r *mysqlRelay) run(client, server net.Conn) {
	bounded := &boundedConn{Conn: server, limit: r.limit}
	if _, err := passMySQLPacket(client, bounded, nil); err != nil {
		reportToMySQLClient(client, err)
		return
	}
	first, err := passMySQLPacket(bounded, client, nil)
	if err != nil {
		return
	}
	if r.toServer != nil && len(first) == mysqlTLSRequestSize {
		client, bounded.Conn = tls.Server(client, r.toClient), tls.Client(server, r.toServer)
	}
	go func() { _, _ = io.Copy(bounded, client) }() // the reading side meets the same failure
	// A login has packets of its own. Only the server's word ends it, since the server could answer before it is asked.
	var check func(packet []byte) error
	for {
		packet, err := passMySQLPacket(client, bounded, check)
		if err != nil {
			reportToMySQLClient(client, err)
			return
		}
		if isOK := bytes.HasPrefix(packet[mysqlHeadSize:], []byte{0}); isOK {
			check = checkMySQLAnswer
		}
	}
}

// checkMySQLAnswer judges a packet that comes after the login.
func checkMySQLAnswer(packet []byte) error {
	switch sequence, body := packet[mysqlHeadSize-1], packet[mysqlHeadSize:]; {
	case len(body) >= 4 && body[0] == 0xfd, len(body) >= 9 && body[0] == 0xfe:
		// It begins with a number of more than two bytes; a shorter 0xfe ends a result. That is too many
		// columns for any table, and too long a value for a trigger.
		return errors.New("the result is far too large to be one number")
	case len(body) > 0 && body[0] == 0xff && sequence == 0:
		return io.EOF // an error that answers nothing: it is dropping an idle connection
	}
	return nil
}

// passMySQLPacket sends one packet on, whole or not at all. check may be nil.
func passMySQLPacket(to io.Writer, from io.Reader, check func(packet []byte) error) ([]byte, error) {
	var packet bytes.Buffer
	if _, err := io.CopyN(&packet, from, mysqlHeadSize); err != nil {
		return nil, err
	}
	head := packet.Bytes()
	_, err := io.CopyN(&packet, from, int64(head[0])|int64(head[1])<<8|int64(head[2])<<16)
	if err == nil && check != nil {
		err = check(packet.Bytes())
	}
	if err == nil {
		_, err = to.Write(packet.Bytes())
	}
	return packet.Bytes(), err
}

// reportToMySQLClient gives the cause as a server would, since the client calls every failed read an invalid connection.
// It says nothing of a server that has hung up: the client then finds an idle connection closed, and makes another.
func reportToMySQLClient(client io.Writer, cause error) {
	if errors.Is(cause, io.EOF) || errors.Is(cause, syscall.ECONNRESET) {
		return
	}
	// Error 2013, a lost connection, in the state that makes the client close its end.
	body := "\xff\xdd\x07#08S01" + cause.Error()
	_, _ = client.Write(append([]byte{byte(len(body)), byte(len(body) >> 8), byte(len(body) >> 16), 0}, body...))
}
