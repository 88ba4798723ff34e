package server

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/pprof"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/rouse-dev/rouse/internal/controller"
	"github.com/rouse-dev/rouse/internal/controller/token"
	"github.com/rouse-dev/rouse/internal/dashboard"
	"github.com/rouse-dev/rouse/internal/explain"
	"github.com/rouse-dev/rouse/internal/inspect"
	"github.com/rouse-dev/rouse/internal/record"
	"github.com/rouse-dev/rouse/internal/telemetry"
	"github.com/rouse-dev/rouse/internal/trigger"
)

// On one machine the API's listener serves the dashboard's data under APIPrefix, and there at AdminPath the admin listener's URL.
const (
	APIPrefix = "/rouse"
	AdminPath = "/admin"
)

// views are what can be shown only once the controllers have started.
type views struct{ pages, data http.Handler }

// serveAdmin comes first, so that /readyz can say what holds up the start.
func (s *Server) serveAdmin() (err error) {
	if s.telemetry, err = telemetry.Open(s.options.Telemetry, s.options.Log); err != nil {
		return err
	}
	s.cleanups = append(s.cleanups, s.telemetry.Close)
	l, err := s.listen("--admin-listen", s.options.AdminListen)
	if err != nil {
		return err
	}
	admin := &http.Server{Handler: s.adminHandler(), ReadHeaderTimeout: s.options.HeaderTimeout, IdleTimeout: 5 * time.Minute}
	s.Admin, s.cleanups = url("http", l), append(s.cleanups, admin.Close)
	s.serve("the admin listener", func() error { return admin.Serve(l) })
	return nil
}

func (s *Server) adminHandler() http.Handler {
	ok := func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") }
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", ok)
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		if !s.ready.Load() {
			s.notReady(w)
			return
		}
		ok(w, r)
	})
	mux.Handle("GET /metrics", promhttp.HandlerFor(prometheus.Gatherers{metrics.Registry, s.metrics}, promhttp.HandlerOpts{
		ErrorHandling: promhttp.ContinueOnError, ErrorLog: slog.NewLogLogger(s.options.Log.Handler(), slog.LevelWarn), MaxRequestsInFlight: 4,
	}))
	if s.options.Pprof {
		mux.HandleFunc("GET /debug/pprof/", pprof.Index)
		mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
		mux.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
	}
	mux.Handle("GET /", s.view(func(v *views) http.Handler { return v.pages }))
	mux.Handle("POST "+dashboard.RecordsPath, s.view(func(v *views) http.Handler { return v.pages }))
	return mux
}

// apiHandler is for the holders of the kubeconfig.
func (s *Server) apiHandler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+AdminPath, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, s.Admin) })
	mux.Handle("/", s.view(func(v *views) http.Handler { return v.data }))
	return http.StripPrefix(APIPrefix, mux)
}

func (s *Server) notReady(w http.ResponseWriter) {
	http.Error(w, *cmp.Or(s.obstacle.Load(), new("starting or stopping")), http.StatusServiceUnavailable)
}

func (s *Server) view(pick func(*views) http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if v := s.views.Load(); v != nil {
			pick(v).ServeHTTP(w, r)
		} else {
			s.notReady(w)
		}
	}
}

// show opens the dashboard, and adds Rouse's own metrics.
func (s *Server) show(poller *trigger.Poller, records func(context.Context, record.Query) (record.Answer, error)) error {
	c, shell := s.control, s.control.manager.Shell
	core, err := coreclient.NewForConfigAndClient(c.manager.GetConfig(), c.manager.GetHTTPClient())
	if err != nil {
		return err
	}
	onCluster := c.settings.Current().OnCluster
	d := &dashboard.Dashboard{
		Inspector: &inspect.Inspector{Objects: shell.Cache, OnCluster: onCluster, Records: records, Serves: c.servesKind},
		Logs:      &inspect.Logs{Live: shell.Live, Core: core, OnCluster: onCluster},
		Token: func(ctx context.Context) string {
			current, _ := token.Read(ctx, shell.Cache) // with none, nobody is let in
			return current
		},
	}
	s.views.Store(&views{d.Handler(), d.API()})
	return s.metrics.Register(telemetry.State{Metrics: s.telemetry.Metrics, Fleet: c.fleet, Poller: poller, Objects: func() ([]explain.Summary, error) {
		if !c.manager.Leads() {
			return nil, nil
		}
		return d.Inspector.List(context.Background())
	}})
}

func (c *control) servesKind(kind string) bool {
	if kind == explain.ServiceKind {
		return c.serves
	}
	return c.scaling.Load() != nil
}

// records answers for this replica.
func (c *control) records(q record.Query) record.Answer {
	a := c.fleet.Records(q)
	if objects := c.scaling.Load(); objects != nil {
		a.Scaler = objects.Record(controller.Key{Namespace: q.Namespace, Name: q.ScaledObject})
	}
	return a
}
