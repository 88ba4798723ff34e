package gateway

import (
	"io"
	"net/http"
	"sync"
)

const bufferSize = 32 << 10

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// Flush sends the client whatever has been written for it.
func (x *exchange) Flush() {
	if x.unflushed {
		x.unflushed = false
		x.w.(http.Flusher).Flush()
	}
}

func (x *exchange) copyHeaders(from http.Header) {
	to, connection := x.w.Header(), from["Connection"]
	for name, values := range from {
		// An app must not be able to speak as a replica.
		if !hopByHop(name, connection) && name != relayHeader {
			to[name] = values
		}
	}
}

func (x *exchange) interim(status int, header http.Header) {
	if x.r.ProtoAtLeast(1, 1) {
		x.copyHeaders(header)
		x.w.WriteHeader(status)
		clear(x.w.Header())
	}
}

// respond passes a response on. It calls done as soon as the app has sent all of it,
// so that the slot is not held while the last part is written.
func (x *exchange) respond(response *http.Response, done func()) {
	x.answering.Store(true)
	x.noteMovement()
	x.copyHeaders(response.Header)
	header := x.w.Header()
	if header["Content-Type"] == nil {
		header["Content-Type"] = nil // or the server would guess one
	}
	if len(response.Trailer) > 0 && (x.r.ProtoMajor == 1 || x.received != nil) {
		delete(header, "Content-Length") // trailers need chunks, here or at the replica that took the request
	}
	x.closeIfUploading()
	x.writeStatus(response.StatusCode)
	x.responded, x.unflushed = true, true

	buffer := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)
	for !x.complete {
		n, err := response.Body.Read(buffer[:])
		x.noteMovement()
		if x.complete = err == io.EOF; x.complete {
			done()
		}
		if n > 0 {
			x.unflushed = true
			if _, err := x.w.Write(buffer[:n]); err != nil {
				panic(http.ErrAbortHandler)
			}
		}
		if err != nil && !x.complete {
			x.cutShort()
			return
		}
	}
	if len(response.Trailer) > 0 {
		x.Flush() // or a short body would be given a length
	}
	for name, values := range response.Trailer {
		header[http.TrailerPrefix+name] = values
	}
}

// cutShort ends a response that the app did not finish. After a timeout it ends in good order, as in
// Knative, with a trailer that says so. Otherwise it breaks off, so that it cannot pass for a whole one.
func (x *exchange) cutShort() {
	x.Flush()
	f, stopped := x.stopped()
	if !stopped && x.isGRPC() {
		f = faultNoAnswer
	}
	if f == nil || f == faultClientLeft {
		panic(http.ErrAbortHandler)
	}
	x.describe(f, http.TrailerPrefix)
}
