// Package outage keeps the end of an API server's outage from passing for a refusal.
//
// Kubernetes' API server answers before it has read its roles, and until then forbids everything.
// To whoever acts on a refusal, that would be grounds for a false verdict.
package outage

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
)

// recovery is how long a refusal is doubted after the server was last out of reach.
const recovery = 30 * time.Second

var errRecovering = errors.New("the API server has just come back, and forbids this; it may not have read its roles yet")

// DoubtRefusals has all clients of config take a refusal that closely follows an outage for a part of it.
func DoubtRefusals(config *rest.Config) {
	failed := &atomic.Pointer[time.Time]{}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return doubter{next, failed} })
}

type doubter struct {
	next   http.RoundTripper
	failed *atomic.Pointer[time.Time]
}

func (d doubter) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := d.next.RoundTrip(r)
	if err != nil {
		if !errors.Is(r.Context().Err(), context.Canceled) {
			d.failed.Store(new(time.Now()))
		}
		return nil, err
	}
	if last := d.failed.Load(); response.StatusCode == http.StatusForbidden && last != nil && time.Since(*last) < recovery {
		response.Body.Close()
		return nil, errRecovering
	}
	return response, nil
}

// WrappedRoundTripper lets client-go reach the connections.
func (d doubter) WrappedRoundTripper() http.RoundTripper { return d.next }
