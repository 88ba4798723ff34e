// Package dashboard serves the read-only pages of the admin listener, and the JSON that they and rouse why read.
package dashboard

import (
	"context"
	"crypto/subtle"
	"embed"
	"encoding/json"
	"errors"
	"io/fs"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rouse-dev/rouse/internal/explain"
	"github.com/rouse-dev/rouse/internal/inspect"
	"github.com/rouse-dev/rouse/internal/record"
)

//go:embed static
var static embed.FS

// RecordsPath takes a record.Query in a POST, and answers with a record.Answer.
const RecordsPath = "/api/records"

// policy lets a page load nothing from elsewhere, and turn no text into markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// Dashboard has what the pages show.
type Dashboard struct {
	Inspector *inspect.Inspector
	Logs      *inspect.Logs
	// Token returns "" while there is none.
	Token func(context.Context) string
}

// Handler serves the pages, which hold no data, to anybody, and the data to whoever has the token.
func (d *Dashboard) Handler() http.Handler {
	files, _ := fs.Sub(static, "static") // the name is sound
	mux := http.NewServeMux()
	mux.Handle("/", http.FileServerFS(files))
	mux.Handle("/api/", d.guarded(d.API()))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !isLiteral(r.Host) {
			http.Error(w, "the dashboard answers only at localhost or an IP address; rouse dashboard gives its URL", http.StatusForbidden)
			return
		}
		for name, value := range map[string]string{
			"Content-Security-Policy": policy, "X-Content-Type-Options": "nosniff", "Referrer-Policy": "no-referrer", "Cache-Control": "no-store",
		} {
			w.Header().Set(name, value)
		}
		mux.ServeHTTP(w, r)
	})
}

// isLiteral reports whether a Host header is one that no stranger's DNS can have led here.
func isLiteral(host string) bool {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	_, err := netip.ParseAddr(strings.Trim(host, "[]"))
	return err == nil || host == "localhost"
}

// guarded takes no cookie, which a browser would also send to every other port of the host.
func (d *Dashboard) guarded(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		token := d.Token(r.Context())
		if token == "" || subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+token)) != 1 {
			http.Error(w, "The token is missing or wrong. Run rouse dashboard, and open the link that it prints.", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// API is the data alone, for a listener that has its own authentication.
func (d *Dashboard) API() http.Handler {
	key := func(r *http.Request) client.ObjectKey {
		return client.ObjectKey{Namespace: r.PathValue("namespace"), Name: r.PathValue("name")}
	}
	mux := http.NewServeMux()
	serve(mux, "GET /api/objects", func(r *http.Request) ([]explain.Summary, error) { return d.Inspector.List(r.Context()) })
	serve(mux, "GET /api/objects/{kind}/{namespace}/{name}", func(r *http.Request) (*inspect.Report, error) {
		return d.Inspector.Report(r.Context(), r.PathValue("kind"), key(r))
	})
	serve(mux, "GET /api/objects/{kind}/{namespace}/{name}/logs", func(r *http.Request) ([]inspect.Log, error) {
		return d.Logs.Tail(r.Context(), r.PathValue("kind"), key(r))
	})
	serve(mux, "POST "+RecordsPath, func(r *http.Request) (record.Answer, error) {
		var q record.Query
		if err := json.NewDecoder(http.MaxBytesReader(nil, r.Body, 1<<20)).Decode(&q); err != nil {
			return record.Answer{}, apierrors.NewBadRequest(err.Error())
		}
		return d.Inspector.Records(r.Context(), q)
	})
	return mux
}

func serve[T any](mux *http.ServeMux, pattern string, answer func(*http.Request) (T, error)) {
	mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), 10*time.Second)
		defer cancel()
		var text []byte
		value, err := answer(r.WithContext(ctx))
		if err == nil {
			text, err = json.Marshal(value)
		}
		switch {
		case apierrors.IsNotFound(err), errors.Is(err, inspect.ErrNotServed):
			http.Error(w, err.Error(), http.StatusNotFound)
		case apierrors.IsBadRequest(err):
			http.Error(w, err.Error(), http.StatusBadRequest)
		case err != nil:
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		default:
			w.Header().Set("Content-Type", "application/json")
			_, _ = w.Write(text) // a client that has left needs no answer
		}
	})
}
