package gateway

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"

	"google.golang.org/grpc/codes"

	"github.com/rouse-dev/rouse/internal/pool"
)

// faultHeader marks an answer as the gateway's own, and names its cause.
const faultHeader = "Rouse-Error"

// fault is an error that the gateway answers with. Its text never holds anything that an app has said.
type fault struct {
	status int
	code   string
	text   string
}

var (
	faultConnect       = &fault{http.StatusMethodNotAllowed, "method-not-allowed", "the gateway does not serve CONNECT"}
	faultMalformed     = &fault{http.StatusBadRequest, "bad-request", "the request's method, path or host has a character that HTTP does not allow"}
	faultBadBody       = &fault{http.StatusBadRequest, "bad-body", "the request's body ended early or was malformed"}
	faultNoRevision    = &fault{http.StatusServiceUnavailable, "no-revision", "this host leads to no ready revision; the status of its Service says why"}
	faultUnreachable   = &fault{http.StatusBadGateway, "unreachable", "no instance would take the connection; the request was not delivered"}
	faultNoAnswer      = &fault{http.StatusBadGateway, "no-answer", "the instance closed the connection without a valid answer; it may have acted on the request"}
	faultTimeout       = &fault{http.StatusGatewayTimeout, "timeout", "request timeout: it took longer than timeoutSeconds"}
	faultResponseStart = &fault{http.StatusGatewayTimeout, "response-start-timeout", "request timeout: no answer began within responseStartTimeoutSeconds"}
	faultIdle          = &fault{http.StatusGatewayTimeout, "idle-timeout", "request timeout: nothing moved for idleTimeoutSeconds"}
	// faultClientLeft has nobody to tell.
	faultClientLeft = &fault{}
)

// FaultCodes lists the values of Rouse-Error.
func FaultCodes() []string {
	codes := []string{unknownHost("").code, codeUnavailable, codeQueueTimeout, codeFailing, pool.MaxWaitingPerRevision, pool.MaxWaiting, pool.MaxWaitingBytes}
	for _, f := range []*fault{faultConnect, faultMalformed, faultBadBody, faultNoRevision, faultUnreachable, faultNoAnswer, faultTimeout, faultResponseStart, faultIdle} {
		codes = append(codes, f.code)
	}
	return codes
}

const (
	codeUnavailable  = "unavailable"
	codeQueueTimeout = "queue-timeout"
	codeFailing      = "revision-failing"
)

func unknownHost(host string) *fault {
	return &fault{http.StatusNotFound, "unknown-host", fmt.Sprintf("no Service answers at the host %+.256q; rouse get lists their URLs", host)}
}

// refuse answers a request that got no slot.
func (x *exchange) refuse(err error) {
	f := &fault{http.StatusServiceUnavailable, codeUnavailable, err.Error()}
	limit, overLimit := errors.AsType[pool.LimitError](err)
	switch {
	case errors.Is(err, errAsleep):
		x.writePlain(http.StatusOK, "ok\n")
		return
	case x.r.Context().Err() != nil:
		f = faultClientLeft
	case errors.Is(err, pool.ErrTimeout):
		f = &fault{http.StatusGatewayTimeout, codeQueueTimeout, "request timeout: " + err.Error()}
	case errors.Is(err, pool.ErrFailing):
		f.code = codeFailing
	case errors.Is(err, pool.ErrNoRevision):
		f.code = faultNoRevision.code
	case overLimit:
		f.code = limit.Setting
	}
	x.fail(f)
}

func (f *fault) grpcCode() codes.Code {
	switch f.status {
	case http.StatusNotFound:
		return codes.Unimplemented
	case http.StatusGatewayTimeout:
		return codes.DeadlineExceeded
	}
	return codes.Unavailable
}

// describe adds the fault to headers or, with http.TrailerPrefix, to trailers.
func (x *exchange) describe(f *fault, prefix string) {
	header := x.w.Header()
	header[prefix+faultHeader], x.visit.Fault = []string{f.code}, f.code
	if x.isGRPC() {
		header[prefix+"Grpc-Status"] = []string{strconv.Itoa(int(f.grpcCode()))}
		header[prefix+"Grpc-Message"] = []string{"rouse: " + f.text}
	}
}

// fail answers with a fault in place of the app.
func (x *exchange) fail(f *fault) {
	if f == faultClientLeft {
		panic(http.ErrAbortHandler)
	}
	if x.body.broken.Load() && f == faultNoAnswer {
		f = faultBadBody
	}
	x.visit.PassedOn = false
	x.describe(f, "")
	if x.isGRPC() {
		x.w.Header().Set("Content-Type", "application/grpc")
		x.w.WriteHeader(http.StatusOK)
		x.visit.Status = f.status
		return
	}
	if f.status == http.StatusServiceUnavailable {
		x.w.Header().Set("Retry-After", "1")
	}
	x.writePlain(f.status, "rouse: "+f.text+"\n")
}

func (x *exchange) writePlain(status int, text string) {
	header := x.w.Header()
	header.Set("Content-Type", "text/plain; charset=utf-8")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Content-Length", strconv.Itoa(len(text)))
	x.closeIfUploading()
	x.writeStatus(status)
	_, _ = io.WriteString(x.w, text) // a client that has left needs no answer
}

// closeIfUploading keeps the rest of an unread body from being taken for the next request.
func (x *exchange) closeIfUploading() {
	if x.r.ProtoMajor == 1 && x.uploading() {
		x.w.Header().Set("Connection", "close")
	}
}
