package trigger

import (
	"context"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rouse-dev/rouse/api/serving"
)

// babbles is a source that sends the same bytes to whoever connects, and then nothing.
func babbles(t *testing.T, reply string) (host, port string) {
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
				_, _ = io.WriteString(conn, reply)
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
