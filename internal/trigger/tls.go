package trigger

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"

	"github.com/youmark/pkcs8"
)

// security is how a connection uses TLS.
type security struct {
	on, unverified          bool
	ca, cert, key, password string
}

// security reads the keys that most types have for it.
func (p *params) security(on bool) security {
	return security{
		on: on, unverified: p.flag("unsafeSsl", false),
		ca: p.text("ca", auth), cert: p.text("cert|Cert", auth), key: p.text("key", auth|secret), password: p.text("keyPassword", auth|secret),
	}
}

func (p *params) enabled(key string, where places) bool {
	return p.choice(key, where, "disable", "enable") == "enable"
}

// config is nil if TLS is off.
func (s security) config() (*tls.Config, error) {
	if !s.on {
		return nil, nil
	}
	config := &tls.Config{InsecureSkipVerify: s.unverified}
	if s.ca != "" {
		if config.RootCAs, _ = x509.SystemCertPool(); config.RootCAs == nil {
			config.RootCAs = x509.NewCertPool()
		}
		if !config.RootCAs.AppendCertsFromPEM([]byte(s.ca)) {
			return nil, errors.New("its certificate authority is not in PEM")
		}
	}
	if s.cert == "" && s.key == "" {
		return config, nil
	}
	key, err := s.plainKey()
	if err != nil {
		return nil, fmt.Errorf("its key cannot be read as PKCS #8 with keyPassword: %w", err)
	}
	pair, err := tls.X509KeyPair([]byte(s.cert), key)
	if err != nil {
		return nil, fmt.Errorf("its certificate and key cannot be used: %w", err)
	}
	config.Certificates = []tls.Certificate{pair}
	return config, nil
}

func (s security) plainKey() ([]byte, error) {
	block, _ := pem.Decode([]byte(s.key))
	if s.password == "" || block == nil {
		return []byte(s.key), nil
	}
	key, err := pkcs8.ParsePKCS8PrivateKey(block.Bytes, []byte(s.password))
	if err != nil {
		return nil, err
	}
	plain, err := x509.MarshalPKCS8PrivateKey(key)
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: plain}), err
}
