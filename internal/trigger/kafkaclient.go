package trigger

import (
	"context"
	"crypto/tls"
	"errors"
	"math"
	"net"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	"golang.org/x/oauth2/clientcredentials"
)

type kafkaCluster struct {
	servers                   []string
	security                  security
	mechanism, user, password string
	tokenURL                  string
	scopes                    []string
	extensions                map[string]string
}

func (p *params) kafkaCluster() kafkaCluster {
	c := kafkaCluster{
		servers: p.list("bootstrapServers", meta|env|required), security: p.security(p.enabled("tls", meta|auth)),
		mechanism: p.choice("sasl", meta|auth, "none", "plaintext", "scram_sha256", "scram_sha512", "oauthbearer", "gssapi"),
		user:      p.text("username", auth), password: p.text("password", auth|secret),
		tokenURL: p.text("oauthTokenEndpointUri", auth), scopes: p.list("scopes", auth), extensions: p.pairs("oauthExtensions", auth),
	}
	const instead = " is not served; use another login, or a scaler of your own with a trigger of type external"
	p.inert("only aws_msk_iam would use it", "awsRegion")
	switch {
	case p.choice("saslTokenProvider", meta|auth, "bearer", "aws_msk_iam") != "bearer":
		p.refuse("saslTokenProvider", "aws_msk_iam"+instead)
	case c.mechanism == "gssapi":
		p.refuse("sasl", "Kerberos"+instead)
	case c.mechanism == "none" && c.user != "":
		p.refuse("sasl", "is required for the username to be used")
	case c.mechanism == "oauthbearer":
		p.need("oauthTokenEndpointUri", auth, " with oauthbearer")
		fallthrough
	case c.mechanism != "none":
		p.need("username", auth, " with sasl")
		p.need("password", auth, " with sasl")
	}
	return c
}

func (c kafkaCluster) client(w *world) (*kadm.Client, error) {
	login, err := c.login(w)
	if err != nil {
		return nil, err
	}
	return shared(w, c, func() (*kadm.Client, func(), error) {
		config, err := c.security.config()
		if err != nil {
			return nil, nil, err
		}
		limit := int32(min(w.replyLimit(), math.MaxInt32/2))
		client, err := kgo.NewClient(kgo.SeedBrokers(c.servers...), kgo.ClientID("rouse"), kgo.SASL(login...), kgo.RequestRetries(2),
			kgo.BrokerMaxReadBytes(limit), kgo.FetchMaxBytes(limit), kgo.DisableClientMetrics(),
			kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
				conn, err := dial(ctx, network, address)
				if err != nil || config == nil {
					return conn, err
				}
				own := config.Clone()
				own.ServerName, _, _ = net.SplitHostPort(address)
				return tls.Client(conn, own), nil
			}))
		if err != nil {
			return nil, nil, err
		}
		return kadm.NewClient(client), client.Close, nil
	})
}

func (c kafkaCluster) login(w *world) ([]sasl.Mechanism, error) {
	switch c.mechanism {
	case "plaintext":
		return []sasl.Mechanism{plain.Auth{User: c.user, Pass: c.password}.AsMechanism()}, nil
	case "scram_sha256":
		return []sasl.Mechanism{scram.Auth{User: c.user, Pass: c.password}.AsSha256Mechanism()}, nil
	case "scram_sha512":
		return []sasl.Mechanism{scram.Auth{User: c.user, Pass: c.password}.AsSha512Mechanism()}, nil
	case "oauthbearer":
		through, err := w.httpClient(security{ca: c.security.ca})
		source := &oauthClient{Config: clientcredentials.Config{TokenURL: c.tokenURL, ClientID: c.user, ClientSecret: c.password, Scopes: c.scopes}}
		return []sasl.Mechanism{oauth.Oauth(func(ctx context.Context) (oauth.Auth, error) {
			token, err := source.token(ctx, through)
			return oauth.Auth{Token: token, Extensions: c.extensions}, err
		})}, err
	}
	return nil, nil
}

// kafkaCommits takes a group that does not exist for one that has committed nothing.
func kafkaCommits(ctx context.Context, client *kadm.Client, group string) (kadm.OffsetResponses, error) {
	commits, err := client.FetchOffsets(ctx, group)
	if errors.Is(err, kerr.GroupIDNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return commits, commits.Error()
}
