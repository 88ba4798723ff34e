package probe

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"syscall"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"

	"github.com/rouse-dev/rouse/internal/runtime"
)

var (
	errNotListening = errors.New("nothing is listening on $PORT")
	errOnlyLoopback = fmt.Errorf("%w at the instance's own address; a program must listen on 0.0.0.0, not only on loopback", errNotListening)
)

// check runs a probe once. Its errors name no address, which would differ from instance to instance.
func (w *Watch) check(ctx context.Context, p *corev1.Probe) error {
	timeout := seconds(cmp.Or(p.TimeoutSeconds, 1))
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var err error
	switch {
	case p.HTTPGet != nil:
		err = w.get(ctx, p.HTTPGet)
	case p.GRPC != nil:
		err = w.grpcHealth(ctx, p.GRPC)
	case p.Exec != nil:
		err = w.Instance.Exec(ctx, p.Exec.Command)
	case w.proxied() && !w.Sidecar && w.addressFor(p.TCPSocket.Port.IntVal) == w.Instance.Address():
		err = w.knock(ctx)
	default:
		err = w.connect(ctx, p.TCPSocket)
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		if err = errno; errno == syscall.ECONNREFUSED && w.isolated() {
			return errOnlyLoopback
		} else if errno == syscall.ECONNREFUSED {
			return errNotListening
		}
	}
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("no answer within %v", timeout)
	}
	return err
}

func (w *Watch) connect(ctx context.Context, action *corev1.TCPSocketAction) error {
	conn, err := (&net.Dialer{KeepAlive: -1}).DialContext(ctx, "tcp", w.addressFor(action.Port.IntVal))
	if err != nil {
		return err
	}
	defer conn.Close()
	// A proxy hangs up at once if it is refused. This port may not speak HTTP, so that is all there is to go by.
	if w.proxied() && conn.SetReadDeadline(time.Now().Add(200*time.Millisecond)) == nil {
		if _, err := conn.Read(make([]byte, 1)); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			return errOnlyLoopback
		}
	}
	return nil
}

// knock stands in for connecting where a mesh's or an engine's proxy accepts every connection.
// Any answer will do, but for those that such a proxy gives when the program refuses it.
func (w *Watch) knock(ctx context.Context) error {
	status, err := w.request(ctx, http.MethodOptions, &corev1.HTTPGetAction{})
	if err != nil {
		return errOnlyLoopback // an engine's proxy hangs up
	} else if status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout {
		return fmt.Errorf("OPTIONS / answered %d, as the mesh's proxy does until the program listens", status)
	}
	return nil
}

func (w *Watch) get(ctx context.Context, action *corev1.HTTPGetAction) error {
	status, err := w.request(ctx, http.MethodGet, action)
	if err == nil && status >= http.StatusBadRequest {
		return fmt.Errorf("GET %s answered %d", pathOf(action), status)
	}
	return err
}

func pathOf(action *corev1.HTTPGetAction) string { return "/" + strings.TrimPrefix(action.Path, "/") }

// request uses a Transport and no Client, so it follows no redirect; nor does it use a proxy.
func (w *Watch) request(ctx context.Context, method string, action *corev1.HTTPGetAction) (status int, err error) {
	address := w.addressFor(action.Port.IntVal)
	h2c := w.H2C && address == w.Instance.Address()
	transport := &http.Transport{DisableKeepAlives: true, DisableCompression: true, Protocols: &http.Protocols{}}
	scheme := "http"
	if action.Scheme == corev1.URISchemeHTTPS {
		scheme = "https"
		transport.TLSClientConfig = &tls.Config{InsecureSkipVerify: true} // no certificate names an instance's address
	}
	transport.Protocols.SetUnencryptedHTTP2(h2c)
	transport.Protocols.SetHTTP1(!h2c || scheme == "https")
	defer transport.CloseIdleConnections()

	request, err := http.NewRequestWithContext(ctx, method, scheme+"://"+address+pathOf(action), nil)
	if err != nil {
		return 0, fmt.Errorf("%q is not a valid path", action.Path)
	}
	for _, header := range action.HTTPHeaders {
		request.Header.Add(header.Name, header.Value)
	}
	request.Host = request.Header.Get("Host")
	if request.UserAgent() == "" {
		request.Header.Set("User-Agent", "kube-probe/rouse")
	}
	response, err := transport.RoundTrip(request)
	if _, isSystem := errors.AsType[syscall.Errno](err); err != nil && !isSystem {
		// The error could quote whatever the program sent.
		return 0, fmt.Errorf("%s %s got no valid answer", method, pathOf(action))
	} else if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	return response.StatusCode, nil
}

func (w *Watch) grpcHealth(ctx context.Context, action *corev1.GRPCAction) error {
	conn, err := grpc.NewClient("passthrough:///"+w.addressFor(action.Port), grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	if err != nil {
		return err
	}
	defer conn.Close()
	request := &grpc_health_v1.HealthCheckRequest{}
	if action.Service != nil {
		request.Service = *action.Service
	}
	answer, err := grpc_health_v1.NewHealthClient(conn).Check(ctx, request)
	if err != nil {
		return fmt.Errorf("the gRPC health check ended with %v", status.Code(err))
	}
	if answer.GetStatus() != grpc_health_v1.HealthCheckResponse_SERVING {
		return fmt.Errorf("the gRPC health check answered %v", answer.GetStatus())
	}
	return nil
}

func seconds(n int32) time.Duration { return time.Duration(n) * time.Second }

// addressFor returns where a probe goes. Only an isolated instance has ports beside the one for requests.
func (w *Watch) addressFor(port int32) string {
	if in, ok := w.Instance.(runtime.Isolated); ok && port != 0 {
		return in.AddressOf(port)
	}
	return w.Instance.Address()
}

func (w *Watch) isolated() bool {
	_, is := w.Instance.(runtime.Isolated)
	return is
}

func (w *Watch) proxied() bool {
	in, ok := w.Instance.(runtime.Isolated)
	return ok && in.Proxied()
}
