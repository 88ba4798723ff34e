package gateway

import (
	"bufio"
	"encoding/binary"
	"io"
	"math"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/rouse-dev/rouse/internal/socket"
	"github.com/rouse-dev/rouse/internal/upstream"
)

// farewellTime is how long one side of a WebSocket is given to close after the other has.
const farewellTime = time.Second

// goingAway is a WebSocket close frame with the status 1001.
var goingAway = []byte{0x88, 2, 0x03, 0xe9}

// tunnel joins the client to the app once they have agreed on another protocol.
func (x *exchange) tunnel(app *upstream.Conn, response *http.Response) delivery {
	if x.upgrade() == "" {
		return garbled
	}
	client, buffered, err := http.NewResponseController(x.w).Hijack()
	if err != nil {
		return garbled
	}
	defer client.Close()
	x.answering.Store(true)
	x.responded, x.visit.Status = true, response.StatusCode
	_, _ = buffered.WriteString("HTTP/1.1 101 Switching Protocols\r\n") // Flush reports any error
	if response.Header.Write(buffered) != nil {
		return answered
	}
	if _, _ = buffered.WriteString("\r\n"); buffered.Flush() != nil {
		return answered
	}

	webSocket := strings.EqualFold(response.Header.Get("Upgrade"), "websocket")
	clientDone := make(chan struct{})
	go func() {
		defer close(clientDone)
		// What the server had read ahead comes first.
		early := io.LimitReader(buffered.Reader, int64(buffered.Reader.Buffered()))
		if _, err := io.Copy(moving{app, x}, io.MultiReader(early, struct{ io.Reader }{client})); err != nil {
			_, _ = io.Copy(io.Discard, client) // unread data would make the close a reset
		}
		_ = app.CloseWrite()
		if _, stopped := x.stopped(); webSocket && !stopped {
			_ = app.SetReadDeadline(time.Now().Add(farewellTime))
		}
	}()
	x.copyBack(client, app.Reader, webSocket)
	if closer, ok := client.(socket.HalfCloser); ok {
		_ = closer.CloseWrite()
	}
	_ = client.SetReadDeadline(time.Now().Add(farewellTime))
	_ = app.SetWriteDeadline(time.Now().Add(farewellTime))
	<-clientDone
	return answered
}

// copyBack copies from the app until it ends. A WebSocket goes frame by frame, so that one which
// the gateway has to end can be ended with a close frame.
func (x *exchange) copyBack(client net.Conn, app *bufio.Reader, webSocket bool) {
	buffer := make([]byte, 8<<10)
	for {
		size := int64(math.MaxInt64)
		if webSocket {
			var err error
			if size, err = nextFrameSize(app); err != nil {
				if _, stopped := x.stopped(); stopped {
					_, _ = client.Write(goingAway)
				}
				return
			}
		}
		if n, _ := io.CopyBuffer(moving{client, x}, io.LimitReader(app, size), buffer); n < size {
			return
		}
	}
}

// nextFrameSize looks at the next frame's header, and returns the size of the whole frame.
func nextFrameSize(r *bufio.Reader) (int64, error) {
	head, err := r.Peek(2)
	if err != nil {
		return 0, err
	}
	size, extra := uint64(head[1]&0x7f), 0
	mask := int64(head[1]>>7) * 4
	if size >= 126 {
		extra = map[uint64]int{126: 2, 127: 8}[size]
		if head, err = r.Peek(2 + extra); err != nil {
			return 0, err
		}
		size = binary.BigEndian.Uint64(append(make([]byte, 8-extra, 8), head[2:]...))
	}
	return 2 + int64(extra) + mask + int64(min(size, 1<<62)), nil
}

// moving counts each write as activity.
type moving struct {
	to io.Writer
	x  *exchange
}

func (m moving) Write(data []byte) (int, error) {
	m.x.noteMovement()
	return m.to.Write(data)
}
