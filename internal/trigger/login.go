package trigger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"sync"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/rouse-dev/rouse/internal/option"
)

func (h *web) basic(user, password string) {
	h.steps = append(h.steps, func(r *http.Request, _ *http.Client) error {
		r.SetBasicAuth(user, password)
		return nil
	})
}

// web reads the keys for logging in to an HTTP source of any make.
func (p *params) web() *web {
	h, modes := &web{security: p.security(true)}, p.list("authModes|authMode", meta|auth)
	p.ownTimeout()
	for _, mode := range modes {
		if err := option.Choice(new(int), map[string]int{"apiKey": 0, "basic": 0, "bearer": 0, "custom": 0, "oauth": 0, "tls": 0})(mode); err != nil {
			p.refuse("authModes", "%v", err)
		}
	}
	// in gives a key that a mode needs.
	in := func(mode, key string, where places) string {
		if slices.Contains(modes, mode) {
			p.need(key, where, " with the mode "+mode)
		}
		return p.text(key, where)
	}
	user, password, token := in("basic", "username", auth), p.text("password", auth|secret), in("bearer", "bearerToken|token", auth|secret)
	header, value := in("custom", "customAuthHeader", auth), in("custom", "customAuthValue", auth|secret)
	key, keyName := in("apiKey", "apiKey", meta|auth|secret), p.text("keyParamName", meta|auth)
	inQuery := p.choice("method", meta|auth, "header", "query") == "query"
	in("tls", "cert", auth)
	client := &oauthClient{Config: clientcredentials.Config{
		TokenURL: in("oauth", "oauthTokenURI", auth), ClientID: in("oauth", "clientID", auth), ClientSecret: p.text("clientSecret", auth|secret),
		Scopes: p.list("scopes|scope", auth),
	}}
	p.get("endpointParams", auth, func(text string) (err error) {
		client.EndpointParams, err = url.ParseQuery(text)
		return err
	})
	if len(modes) == 0 && user+token+header+key+client.TokenURL != "" {
		p.refuse("authModes", "is required for the credentials to be used: basic, bearer, custom, apiKey or oauth")
	}
	for _, mode := range modes {
		switch {
		case mode == "basic":
			h.basic(user, password)
		case mode == "bearer":
			h.header(p, "bearerToken", "Authorization", "Bearer "+token)
		case mode == "custom":
			h.header(p, "customAuthHeader", header, value)
		case mode == "apiKey" && !inQuery:
			h.header(p, "apiKey", cmp.Or(keyName, "X-API-KEY"), key)
		case mode == "apiKey":
			h.steps = append(h.steps, func(r *http.Request, _ *http.Client) error {
				withQuery(r.URL, map[string]string{cmp.Or(keyName, "api_key"): key})
				return nil
			})
		case mode == "oauth":
			h.steps = append(h.steps, func(r *http.Request, through *http.Client) error {
				token, err := client.token(r.Context(), through)
				r.Header.Set("Authorization", "Bearer "+token)
				return err
			})
		}
	}
	return h
}

// oauthClient keeps a token for as long as it is good.
type oauthClient struct {
	clientcredentials.Config
	mu   sync.Mutex
	last *oauth2.Token
}

func (c *oauthClient) token(ctx context.Context, through *http.Client) (_ string, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.last.Valid() {
		c.last, err = c.Token(context.WithValue(ctx, oauth2.HTTPClient, through))
	}
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		return "", fmt.Errorf("the token's server answered %s", refused.Response.Status)
	} else if err != nil {
		return "", fmt.Errorf("there is no token: %w", withoutURL(err))
	}
	return c.last.AccessToken, nil
}
