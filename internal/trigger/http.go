package trigger

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"time"

	"golang.org/x/net/http/httpguts"
)

// web is how a trigger asks an HTTP source.
type web struct {
	security security
	// steps each add to a request, as for a login.
	steps []func(*http.Request, *http.Client) error
}

func (w *world) httpClient(s security) (*http.Client, error) {
	s.on = true
	return shared(w, struct{ http security }{s}, func() (*http.Client, func(), error) {
		config, err := s.config()
		transport := &http.Transport{
			DialContext: dial, TLSClientConfig: config, Proxy: http.ProxyFromEnvironment,
			MaxIdleConnsPerHost: idleConnections, IdleConnTimeout: 90 * time.Second, TLSHandshakeTimeout: 10 * time.Second, MaxResponseHeaderBytes: 256 << 10,
		}
		client := &http.Client{Transport: boundedTransport{transport, w.replyLimit()}, CheckRedirect: sameServer}
		return client, transport.CloseIdleConnections, err
	})
}

// sameServer keeps credentials from going to any other.
func sameServer(next *http.Request, before []*http.Request) error {
	if first := before[0].URL; len(before) >= 5 || next.URL.Host != first.Host || next.URL.Scheme != first.Scheme {
		return errors.New("the source redirects to another server, or too often; give the address that it leads to")
	}
	return nil
}

type boundedTransport struct {
	*http.Transport
	limit int64
}

func (t boundedTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := t.Transport.RoundTrip(r)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, t.limit)
	}
	return response, err
}

// refusal is an answer other than 200. Its text leaves out the body, which the trigger's author may have no right to see.
type refusal struct {
	status int
	body   []byte
}

func (r *refusal) Error() string {
	return fmt.Sprintf("the source answered %d %s", r.status, http.StatusText(r.status))
}

func (h *web) get(ctx context.Context, w *world, address string) ([]byte, error) {
	client, err := w.httpClient(h.security)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, withoutURL(err)
	}
	for _, step := range h.steps {
		if err := step(request, client); err != nil {
			return nil, err
		}
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, withoutURL(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if tooLong, is := errors.AsType[*http.MaxBytesError](err); is {
		return nil, errTooLong(tooLong.Limit)
	} else if err == nil && response.StatusCode != http.StatusOK {
		return nil, &refusal{response.StatusCode, body}
	}
	return body, err
}

func getJSON[T any](ctx context.Context, w *world, h *web, address string) (reply T, err error) {
	body, err := h.get(ctx, w, address)
	if err == nil && json.Unmarshal(body, &reply) != nil {
		err = errors.New("the reply is not the JSON that this type of source gives; check the address")
	}
	return reply, err
}

func withoutURL(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return wrapped.Err
	}
	return err
}

// url never returns nil, nor quotes the value, which may hold a password.
func (p *params) url(key string, where places, schemes ...string) *url.URL {
	found := &url.URL{}
	p.get(key, where, func(text string) error {
		u, err := url.Parse(text)
		if err != nil || u.Host == "" || !slices.Contains(schemes, u.Scheme) {
			return fmt.Errorf("is not a URL such as %s://host:port", schemes[0])
		}
		found = u
		return nil
	})
	return found
}

func (h *web) header(p *params, key, name, value string) {
	if name != "" && (!httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value)) {
		p.refuse(key, "does not make a valid HTTP header")
	}
	h.steps = append(h.steps, func(r *http.Request, _ *http.Client) error {
		if r.Header.Set(name, value); http.CanonicalHeaderKey(name) == "Host" {
			r.Host = value
		}
		return nil
	})
}

func withQuery(u *url.URL, values map[string]string) *url.URL {
	query := u.Query()
	for name, value := range values {
		query.Set(name, value)
	}
	u.RawQuery = query.Encode()
	return u
}
