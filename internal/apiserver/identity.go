package apiserver

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/rouse-dev/rouse/internal/datadir"
	"github.com/rouse-dev/rouse/internal/identity"
)

const (
	kubeconfigFile  = "kubeconfig"
	tokenFile       = "token"
	certificateFile = "api.pem"
	adminUser       = "admin"
)

// credentials are how the server and its users know each other.
// They are kept across restarts, so that copies of the kubeconfig go on working.
type credentials struct {
	address          string
	token            string
	certificate, key []byte
}

func loadIdentity(dir *datadir.Dir, listening *net.TCPAddr, now time.Time) (*credentials, error) {
	address := *listening
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	token, err := keep(dir, tokenFile, func(stored []byte) ([]byte, error) { return []byte(cmp.Or(string(stored), rand.Text())), nil })
	if err != nil {
		return nil, err
	}
	bundle, err := keep(dir, certificateFile, func(stored []byte) ([]byte, error) { return identity.ForMachine(stored, address.IP, now) })
	if err != nil {
		return nil, err
	}
	certificate, key := pem.Decode(bundle)
	return &credentials{address: address.String(), token: string(token), certificate: pem.EncodeToMemory(certificate), key: key}, nil
}

// keep returns what renew makes of a file's content, and stores that if it is new. A missing file is empty.
func keep(dir *datadir.Dir, name string, renew func([]byte) ([]byte, error)) ([]byte, error) {
	stored, err := os.ReadFile(dir.Path(name))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("cannot read the data folder: %w", err)
	}
	content, err := renew(stored)
	if err != nil || bytes.Equal(content, stored) {
		return content, err
	}
	return content, dir.Write(name, content)
}

// loopback has a token of its own, which the server takes to mean itself.
func (id *credentials) loopback() *rest.Config {
	return &rest.Config{
		Host: "https://" + id.address, BearerToken: rand.Text(), QPS: -1, DisableCompression: true,
		TLSClientConfig: rest.TLSClientConfig{CAData: id.certificate},
	}
}

func (id *credentials) writeKubeconfig(dir *datadir.Dir) error {
	const name = "rouse"
	content, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: "https://" + id.address, CertificateAuthorityData: id.certificate}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: id.token}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name, Namespace: "default"}},
		CurrentContext: name,
	})
	if err != nil {
		return err
	}
	return dir.Write(kubeconfigFile, content)
}
