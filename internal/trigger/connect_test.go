package trigger

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rouse-dev/rouse/api/serving"
	"github.com/rouse-dev/rouse/internal/identity"
)

// babbles is a source that sends the same bytes to whoever connects, and then nothing.
func babbles(t *testing.T, reply string) (host, port string) {
	return answers(t, func(conn net.Conn) { _, _ = io.WriteString(conn, reply) })
}

// answers is a source that says its piece to whoever connects, and then nothing.
func answers(t *testing.T, say func(net.Conn)) (host, port string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				say(conn)
				_ = conn.(*net.TCPConn).CloseWrite()
				_, _ = io.Copy(io.Discard, conn)
			}()
		}
	}()
	host, port, err = net.SplitHostPort(listener.Addr().String())
	must(t, err)
	return host, port
}

// To allocate more than there is ends a Go program, and no recover stops that.
func TestALengthThatASourceAnnouncesIsNotAllocated(t *testing.T) {
	for reply, cause := range map[string]string{
		"$9000000000000\r\nshort":                     "EOF",
		"*9000000000000\r\n:1\r\n":                    "EOF",
		"$9000000\r\n" + strings.Repeat("1", 9000000): "max-trigger-reply-bytes",
		"+" + strings.Repeat("1", 9000000):            "max-trigger-reply-bytes",
		strings.Repeat("*1\r\n", 1<<20):               "does not answer as Redis does",
		"HTTP/1.1 400 Bad Request\r\n":                "does not answer as Redis does",
		"$-1\r\n":                                     "does not answer as Redis does",
	} {
		host, port := babbles(t, reply)
		newProbe(t, "redis", "host="+host, "port="+port, "listName=jobs").fails(cause)
	}
	host, port := babbles(t, "R\x30\x00\x00\x00")
	newProbe(t, "postgresql", "host="+host, "port="+port, "userName=a", "dbName=a", "sslmode=disable", "query=SELECT 1", "targetQueryValue=1").fails("max-trigger-reply-bytes")
	host, port = babbles(t, "\x30\x00\x00\x00")
	newProbe(t, "kafka", "bootstrapServers="+host+":"+port, "consumerGroup=a", "topic=a").fails("8388608")
	host, port = babbles(t, "\x01\x00\x00\xf0\x00\x00\x00")
	newProbe(t, "rabbitmq", "host=amqp://"+host+":"+port, "queueName=a").fails("frame")
}

const mysqlWelcome = "\x00\x00\x00\x02\x00\x00\x00"

func mysqlPacket(sequence byte, body string) string {
	return string([]byte{byte(len(body)), 0, 0, sequence}) + body
}

// mysqlGreeting offers the protocol of 4.1, with TLS or without.
func mysqlGreeting(withTLS bool) string {
	abilities := map[bool]string{false: "\x01\x82", true: "\x01\x8a"}[withTLS]
	return mysqlPacket(0, "\x0a8\x00\x01\x00\x00\x00saltsalt\x00"+abilities+"\x2d\x02\x00\x08\x00\x15"+strings.Repeat("\x00", 10)+"saltsaltsalt\x00mysql_native_password\x00")
}

func TestColumnsThatMySQLAnnouncesAreNotAllocated(t *testing.T) {
	text, err := identity.SelfSign(nil, nil, time.Now(), time.Hour)
	must(t, err)
	pair, err := tls.X509KeyPair(text, text)
	must(t, err)
	read := func(address, options string) *probe {
		return newProbe(t, "mysql", "query=SELECT 1", "queryValue=1", "auth:connectionString=a@tcp("+address+")/a?"+options)
	}
	for _, count := range []string{"\xfd\xff\xff\xff", "\xfe\x00\x00\x00\x00\x20\x00\x00\x00"} {
		// Each answers before it is asked.
		plain := net.JoinHostPort(babbles(t, mysqlGreeting(false)+mysqlPacket(2, mysqlWelcome)+mysqlPacket(1, count)))
		secure := net.JoinHostPort(answers(t, func(conn net.Conn) {
			_, _ = io.WriteString(conn, mysqlGreeting(true))
			_, _ = io.CopyN(io.Discard, conn, mysqlTLSRequestSize)
			_, _ = io.WriteString(tls.Server(conn, &tls.Config{Certificates: []tls.Certificate{pair}}), mysqlPacket(3, mysqlWelcome)+mysqlPacket(1, count))
		}))
		read(plain, "").fails("too large to be one number")
		read(plain, "tls=preferred").fails("too large to be one number")
		read(plain, "tls=skip-verify").fails("does not support TLS")
		read(secure, "tls=skip-verify").fails("too large to be one number")
		read(plain, "compress=true").fails("sets compress")
	}
}

// The client makes another connection if it finds one closed, but would take the goodbye for its next answer.
func TestMySQLsGoodbyeToAnIdleConnectionOnlyClosesIt(t *testing.T) {
	login := mysqlGreeting(false) + mysqlPacket(2, mysqlWelcome)
	address := net.JoinHostPort(babbles(t, login+mysqlPacket(0, "\xff\xbf\x0f#HY000idle too long")))
	conn, err := (&mysqlRelay{limit: 1000}).dial(t.Context(), "tcp", address)
	must(t, err)
	defer conn.Close()
	go func() { _, _ = io.WriteString(conn, mysqlPacket(1, "login")) }()
	if got, err := io.ReadAll(conn); string(got) != login || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestASilentRedisHoldsNoReadingPastItsTime(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer silent.Close()
	client, _, err := redisServer{address: silent.Addr().String()}.open(&Poller{Settings: serving.DefaultSettings})
	must(t, err)
	var readings sync.WaitGroup
	for range 2 * redisConnections {
		readings.Go(func() {
			ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
			defer cancel()
			if n, err := client.number(ctx, "LLEN", "jobs"); err == nil {
				t.Errorf("silence counts as %d", n)
			}
		})
	}
	if readings.Wait(); len(client.turns)+len(client.idle) > 0 {
		t.Errorf("%d turns and %d connections are kept", len(client.turns), len(client.idle))
	}
}
