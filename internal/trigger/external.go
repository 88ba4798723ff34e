package trigger

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"net"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	grpccredentials "google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/rouse-dev/rouse/internal/scale"
	"github.com/rouse-dev/rouse/internal/trigger/scalerwire"
)

// scaler is a program of the user's, which speaks KEDA's gRPC service.
type scaler struct {
	address  string
	security security
}

// scaler also returns the metadata to pass on, in which a FromEnv key has the variable's value.
func (p *params) scaler() (scaler, map[string]string) {
	s := scaler{p.text("scalerAddress", meta|required), security{
		on: p.flag("enableTLS", false), unverified: p.flag("unsafeSsl", false),
		ca: p.text("caCert", auth), cert: p.text("tlsClientCert", auth), key: p.text("tlsClientKey", auth|secret),
	}}
	s.address, s.security.on = strings.TrimPrefix(s.address, "dns:///"), s.security.on || s.security.ca+s.security.cert != ""
	if host, _, err := net.SplitHostPort(s.address); s.address != "" && (err != nil || host == "unix") {
		p.refuse("scalerAddress", "is not a host and a port, as in scaler:9090")
	}
	p.anyKey = true
	metadata := maps.Clone(p.trigger.Metadata)
	for key, variable := range metadata {
		if strings.HasSuffix(key, envSuffix) && p.credentials != nil {
			metadata[key] = p.credentials.variables[variable]
		}
	}
	return s, metadata
}

func (s scaler) connect(w *world) (*grpc.ClientConn, error) {
	return shared(w, s, func() (*grpc.ClientConn, func(), error) {
		config, err := s.security.config()
		if err != nil {
			return nil, nil, err
		}
		transport, retries := insecure.NewCredentials(), backoff.DefaultConfig
		if config != nil {
			transport = grpccredentials.NewTLS(config)
		}
		// By default a scaler that is back would go unnoticed for two minutes.
		retries.MaxDelay = 2 * time.Second
		conn, err := grpc.NewClient("passthrough:///"+s.address, grpc.WithTransportCredentials(transport),
			grpc.WithConnectParams(grpc.ConnectParams{Backoff: retries, MinConnectTimeout: 10 * time.Second}),
			grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) { return dial(ctx, "", address) }),
			grpc.WithDefaultCallOptions(grpc.ForceCodec(scalerwire.Codec{}), grpc.MaxCallRecvMsgSize(int(w.replyLimit()))))
		return conn, func() { conn.Close() }, err
	})
}

func external(p *params) reader { return scalerReader(p.scaler()) }

func scalerReader(s scaler, metadata map[string]string) reader {
	return func(ctx context.Context, w *world) (scale.Sample, error) {
		conn, err := s.connect(w)
		if err != nil {
			return scale.Sample{}, err
		}
		call := func(method string, question scalerwire.Message) (answer scalerwire.Message) {
			if err == nil {
				if failed := conn.Invoke(ctx, scalerwire.Service+method, &question, &answer); failed != nil {
					err = fmt.Errorf("%s: %s", method, status.Convert(failed).Message())
				}
			}
			return answer
		}
		ref := scalerwire.Ref(w.owner.Name, w.owner.Namespace, metadata)
		sample := scale.Sample{Active: call("IsActive", ref).Active()}
		for _, spec := range call("GetMetricSpec", ref).Metrics() {
			values, total := call("GetMetrics", scalerwire.MetricsRequest(ref, spec.Name)).Metrics(), 0.0
			for _, value := range values {
				total += value.Number
			}
			if err == nil && (spec.Number <= 0 || len(values) == 0 || math.IsInf(total, 0)) {
				err = fmt.Errorf("the scaler gives no target, or no value, for %.100q", spec.Name)
			}
			sample.Measures = append(sample.Measures, scale.Measure{Value: total, Target: spec.Number})
		}
		if err == nil && len(sample.Measures) == 0 {
			err = errors.New("the scaler names no metric")
		}
		return sample, err
	}
}

func externalPush(p *params) reader {
	s, metadata := p.scaler()
	p.listen = func(ctx context.Context, w *world, push func()) error {
		conn, err := s.connect(w)
		if err != nil {
			return err
		}
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, scalerwire.Service+"StreamIsActive", grpc.WaitForReady(true))
		if err != nil {
			return err
		}
		err = errors.Join(stream.SendMsg(new(scalerwire.Ref(w.owner.Name, w.owner.Namespace, metadata))), stream.CloseSend())
		for err == nil {
			var news scalerwire.Message
			if err = stream.RecvMsg(&news); news.Active() {
				push()
			}
		}
		return err
	}
	return scalerReader(s, metadata)
}
