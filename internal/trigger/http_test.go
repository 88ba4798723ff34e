package trigger

import (
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
)

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func says(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) }
}

func metric(t *testing.T, url string, keys ...string) *probe {
	t.Helper()
	return newProbe(t, "metrics-api", append([]string{"url=" + url, "targetValue=2", "valueLocation=a.b"}, keys...)...)
}

func TestMetricsAPIFormats(t *testing.T) {
	metric(t, serve(t, says(`{"a": {"b": 7}}`))).gives("7/2 active")
	metric(t, serve(t, says(`{"a": {"b": "1500m"}}`)), "activationTargetValue=2").gives("1.5/2")
	metric(t, serve(t, says("a:\n  b: 3")), "format=yaml").gives("3/2 active")
	metric(t, serve(t, says("<root><a><b>4</b></a></root>")), "format=xml").gives("4/2 active")
	metric(t, serve(t, says("jobs{queue=\"x\"} 1\njobs{queue=\"y\"} 5\n")), "format=prometheus", `valueLocation=jobs{queue="y"}`).gives("5/2 active")
	for _, body := range []string{`{"a": {}}`, `{"a": {"b": null}}`, `{"a": {"b": "private"}}`, "private", ""} {
		if failure := metric(t, serve(t, says(body))).fails(""); failure == "" || strings.Contains(failure, "private") {
			t.Errorf("%s: %q", body, failure)
		}
	}
}

func TestLoginsToAnHTTPSource(t *testing.T) {
	tokens := serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, secret, _ := r.BasicAuth()
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token": "for-%s", "token_type": "bearer"}`, secret)
	})
	for want, keys := range map[string][]string{
		"Basic bWU6c2VzYW1l": {"authMode=basic", "auth:username=me", "auth:password=sesame"},
		"Bearer sesame":      {"authMode=bearer", "auth:token=sesame"},
		"Bearer for-sesame":  {"authMode=oauth", "auth:oauthTokenURI=" + tokens, "auth:clientID=me", "auth:clientSecret=sesame"},
		"sesame":             {"authMode=apiKey", "auth:apiKey=sesame"},
		"key=a%26b":          {"authMode=apiKey", "auth:apiKey=a&b", "method=query", "keyParamName=key"},
	} {
		metric(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Authorization")+r.Header.Get("X-Api-Key")+r.URL.RawQuery == want {
				says(`{"a": {"b": 1}}`)(w, r)
			}
		}), keys...).gives("1/2 active")
	}
	metric(t, tokens, "auth:token=sesame").fails("is required for the credentials to be used")

	secure := httptest.NewTLSServer(says(`{"a": {"b": 1}}`))
	defer secure.Close()
	metric(t, secure.URL).fails("certificate")
	metric(t, secure.URL, "unsafeSsl=true").gives("1/2 active")
	metric(t, secure.URL, "auth:ca="+string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}))).gives("1/2 active")
}

func TestASourceThatMisbehavesFails(t *testing.T) {
	metric(t, serve(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }), "timeout=50").fails("did not answer within 50ms")
	metric(t, serve(t, func(w http.ResponseWriter, _ *http.Request) {
		for err := error(nil); err == nil; {
			_, err = io.WriteString(w, strings.Repeat(" ", 1<<16))
		}
	})).fails("longer than max-trigger-reply-bytes, 8388608")

	var reached atomic.Bool
	elsewhere := serve(t, func(http.ResponseWriter, *http.Request) { reached.Store(true) })
	redirect := serve(t, http.RedirectHandler(elsewhere, http.StatusFound).ServeHTTP)
	if metric(t, redirect, "authMode=apiKey", "auth:apiKey=sesame").fails("redirects to another server"); reached.Load() {
		t.Error("the key went to another server")
	}
	p := metric(t, serve(t, http.NotFound))
	if p.fails("404 Not Found"); p.read().Failures != 3 {
		t.Errorf("three failures count as %d", p.set.Readings()[0].Failures)
	}
}
