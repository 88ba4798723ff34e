// Package identity makes self-signed certificates, and keeps the one that all replicas share.
package identity

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/client-go/util/keyutil"
)

const (
	// backdated allows for clocks that differ.
	backdated = 24 * time.Hour
	life      = 365 * 24 * time.Hour
	// spread is how long a new certificate is trusted before it is used.
	spread = time.Hour
)

// SelfSign returns a certificate and then its key, in PEM.
func SelfSign(names []string, addresses []net.IP, now time.Time, life time.Duration) ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "rouse"}, DNSNames: names, IPAddresses: addresses,
		NotBefore: now.Add(-backdated), NotAfter: now.Add(life),
		KeyUsage:    x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
		IsCA:        true, BasicConstraintsValid: true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	return append(encode(der), keyPEM...), err
}

func encode(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

// ForMachine returns the certificate and key for the API of rouse up: those stored, unless they do not name
// its address or are past half their life. Only a start renews them, so one run may last five years.
func ForMachine(stored []byte, ip net.IP, now time.Time) ([]byte, error) {
	pair, err := tls.X509KeyPair(stored, stored)
	if err == nil && pair.Leaf.VerifyHostname(ip.String()) == nil && now.After(pair.Leaf.NotBefore) && now.Add(5*life).Before(pair.Leaf.NotAfter) {
		return stored, nil
	}
	return SelfSign([]string{"localhost"}, []net.IP{ip, net.IPv4(127, 0, 0, 1), net.IPv6loopback}, now, 10*life)
}

// The keys of the Secret. Each holds what SelfSign returns.
const (
	newestKey   = "newest.pem"
	previousKey = "previous.pem"
)

// parse returns the certificates that are valid, the newest first.
func parse(data map[string][]byte, now time.Time) (valid []tls.Certificate) {
	for _, key := range []string{newestKey, previousKey} {
		if pair, err := tls.X509KeyPair(data[key], data[key]); err == nil && now.After(pair.Leaf.NotBefore) && now.Before(pair.Leaf.NotAfter) {
			valid = append(valid, pair)
		}
	}
	return valid
}

// Renew returns what the Secret should hold in place of data, or nil if that will do.
// A certificate gets a successor at half its life, so the two overlap by months.
func Renew(data map[string][]byte, name string, now time.Time) (map[string][]byte, error) {
	if len(parse(map[string][]byte{newestKey: data[newestKey]}, now.Add(life/2))) > 0 && len(parse(data, now)) > 0 {
		return nil, nil
	}
	next, err := SelfSign([]string{name}, nil, now, life)
	return map[string][]byte{newestKey: next, previousKey: data[newestKey]}, err
}

// Shared is the replicas' identity, to the API server and to each other.
type Shared struct {
	certificates atomic.Pointer[[]tls.Certificate]
}

// Load takes up the Secret's content, in which Renew must have found nothing to change.
// It returns the certificates to trust, in PEM.
func (s *Shared) Load(data map[string][]byte, now time.Time) (bundle []byte) {
	valid := parse(data, now)
	s.certificates.Store(&valid)
	for _, c := range valid {
		bundle = append(bundle, encode(c.Certificate[0])...)
	}
	return bundle
}

func (s *Shared) inUse(now time.Time) *tls.Certificate {
	all := *s.certificates.Load()
	if now.Sub(all[0].Leaf.NotBefore) < backdated+spread {
		return &all[len(all)-1]
	}
	return &all[0]
}

// Server is the configuration for a listener that asks nothing of its clients.
func (s *Shared) Server() *tls.Config {
	return &tls.Config{MinVersion: tls.VersionTLS13, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		return s.inUse(time.Now()), nil
	}}
}

// Mutual is the configuration for both ends of a connection between replicas.
func (s *Shared) Mutual() *tls.Config {
	config := s.Server()
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return s.inUse(time.Now()), nil }
	// The other end must hold the key of the very same certificate, which is stricter than any chain.
	config.ClientAuth, config.InsecureSkipVerify = tls.RequireAnyClientCert, true
	config.VerifyConnection = func(state tls.ConnectionState) error {
		if !slices.ContainsFunc(*s.certificates.Load(), func(c tls.Certificate) bool {
			return bytes.Equal(c.Certificate[0], state.PeerCertificates[0].Raw)
		}) {
			return errors.New("the other end is not a replica of Rouse")
		}
		return nil
	}
	return config
}
