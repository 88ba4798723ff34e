package trigger

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	signer "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/config"
	awscredentials "github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/rouse-dev/rouse/api/serving"
)

// awsAccount is whose rights a request to AWS has. With no keys, they are Rouse's own.
type awsAccount struct {
	region, endpoint   string
	id, key, session   string
	role, roleExternal string
}

// awsAccount reads the keys for one. Unless it is used, none is required.
func (p *params) awsAccount(region string, used bool) awsAccount {
	const id = "awsAccessKeyID|awsAccessKeyId"
	a := awsAccount{
		region: region, role: p.text("awsRoleArn", auth),
		id: p.text(id, meta|auth|env), key: p.text("awsSecretAccessKey", auth|env|secret), session: p.text("awsSessionToken", auth|env|secret),
	}
	own, c := p.choice("identityOwner", meta, "pod", "operator") == "operator", p.credentials
	if c != nil && c.identity != nil {
		own, a.roleExternal = true, c.identity.ExternalID
		if c.identity.RoleArn != "" {
			a.role = c.identity.RoleArn
		}
	}
	switch {
	case !used:
	case !own && (a.role == "" || a.id != ""):
		p.need(id, meta|auth|env, "")
		p.need("awsSecretAccessKey", auth|env, "")
	case c != nil && !c.lent:
		p.refuse("identityOwner", "Rouse's own cloud identity is not lent to this namespace; give keys, or have it listed in %s of config-rouse", serving.IdentitySetting)
	default:
		a.id, a.key, a.session = "", "", ""
	}
	return a
}

// config reads Rouse's environment only for an account that was allowed Rouse's identity.
func (a awsAccount) config(w *world) (aws.Config, error) {
	client, err := w.httpClient(security{})
	if err != nil {
		return aws.Config{}, err
	}
	return shared(w, a, func() (aws.Config, func(), error) {
		c := aws.Config{Region: a.region, HTTPClient: client, RetryMaxAttempts: 1, Credentials: awscredentials.NewStaticCredentialsProvider(a.id, a.key, a.session)}
		if a.endpoint != "" {
			c.BaseEndpoint = &a.endpoint
		}
		if a.id == "" {
			own, err := config.LoadDefaultConfig(context.Background(), config.WithRegion(a.region))
			if err != nil {
				return c, nil, err
			}
			c.Credentials = own.Credentials
		}
		if a.role != "" {
			c.Credentials = aws.NewCredentialsCache(stscreds.NewAssumeRoleProvider(sts.NewFromConfig(c), a.role, func(o *stscreds.AssumeRoleOptions) {
				if a.roleExternal != "" {
					o.ExternalID = &a.roleExternal
				}
			}))
		}
		return c, func() {}, nil
	})
}

// sign is a step for a GET.
func (a awsAccount) sign(w *world, service string) func(*http.Request, *http.Client) error {
	return func(r *http.Request, _ *http.Client) error {
		c, err := a.config(w)
		if err != nil {
			return err
		}
		keys, err := c.Credentials.Retrieve(r.Context())
		if err != nil {
			return err
		}
		return signer.NewSigner().SignHTTP(r.Context(), keys, r, fmt.Sprintf("%x", sha256.Sum256(nil)), service, a.region, time.Now())
	}
}
