package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rouse-dev/rouse/api/serving"
	"github.com/rouse-dev/rouse/internal/controller/token"
	"github.com/rouse-dev/rouse/internal/dashboard"
	"github.com/rouse-dev/rouse/internal/record"
	"github.com/rouse-dev/rouse/internal/runtime/pod"
	"github.com/rouse-dev/rouse/internal/server"
)

// adminPort is that of the chart.
const adminPort = 7070

// admin is the way to an admin listener.
type admin struct {
	url, token string
	// ended is nil unless a port is being forwarded.
	ended chan error
}

func (s *session) rest() (rest.Interface, error) {
	core, err := coreclient.NewForConfig(s.config)
	if err != nil {
		return nil, err
	}
	return core.RESTClient(), nil
}

// serves takes a kind for served unless the server says otherwise, so that any other error shows when it is read.
func (s *session) serves(kind string) bool {
	k, _ := kindNamed(kind)
	_, err := s.RESTMapper().RESTMapping(k.GroupKind(), k.Version)
	return !meta.IsNoMatchError(err)
}

// admin forwards a port on a cluster, until ctx ends.
func (s *session) admin(ctx context.Context, port uint16) (a admin, err error) {
	if a.token, err = token.Read(ctx, s); err != nil {
		return a, fmt.Errorf("cannot read Rouse's token: %w", err)
	}
	api, err := s.rest()
	if err != nil {
		return a, err
	}
	if s.isCluster() {
		return a, s.forward(ctx, api, port, &a)
	} else if port != 0 {
		return a, errors.New("--port is for a cluster; here the port is that of rouse up --admin-listen")
	}
	url, err := api.Get().AbsPath(server.APIPrefix + server.AdminPath).DoRaw(ctx)
	a.url = string(url)
	return a, err
}

func (s *session) forward(ctx context.Context, api rest.Interface, port uint16, a *admin) error {
	var pods corev1.PodList
	if err := s.List(ctx, &pods, client.InNamespace(serving.SystemNamespace), replicaLabels); err != nil {
		return err
	}
	i := slices.IndexFunc(pods.Items, func(p corev1.Pod) bool { return pod.IsReady(&p) && p.DeletionTimestamp == nil })
	if i < 0 {
		return fmt.Errorf("no replica of Rouse is ready; see kubectl get pods -n %s", serving.SystemNamespace)
	}
	transport, upgrader, err := spdy.RoundTripperFor(s.config)
	if err != nil {
		return err
	}
	url := api.Post().Namespace(serving.SystemNamespace).Resource("pods").Name(pods.Items[i].Name).SubResource("portforward").URL()
	listening := make(chan struct{})
	forwarder, err := portforward.NewOnAddresses(spdy.NewDialer(upgrader, &http.Client{Transport: transport}, http.MethodPost, url),
		[]string{"127.0.0.1"}, []string{fmt.Sprint(port, ":", adminPort)}, ctx.Done(), listening, io.Discard, s.log)
	if err != nil {
		return err
	}
	a.ended = make(chan error, 1)
	go func() { a.ended <- forwarder.ForwardPorts() }()
	select {
	case err := <-a.ended:
		return fmt.Errorf("cannot forward a port to a replica: %w", err)
	case <-ctx.Done():
		return ctx.Err()
	case <-listening:
	}
	ports, err := forwarder.GetPorts()
	if err == nil {
		a.url = fmt.Sprint("http://127.0.0.1:", ports[0].Local)
	}
	return err
}

// records asks the running Rouse what it remembers.
func (s *session) records(ctx context.Context, q record.Query) (answer record.Answer, _ error) {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	post := s.postToMachine
	if s.isCluster() {
		post = s.postToReplica
	}
	query, _ := json.Marshal(q) // it is all text
	text, err := post(ctx, query)
	if err == nil {
		err = json.Unmarshal(text, &answer)
	}
	return answer, err
}

func (s *session) postToMachine(ctx context.Context, query []byte) ([]byte, error) {
	api, err := s.rest()
	if err != nil {
		return nil, err
	}
	return api.Post().AbsPath(server.APIPrefix + dashboard.RecordsPath).Body(query).DoRaw(ctx)
}

func (s *session) postToReplica(ctx context.Context, query []byte) ([]byte, error) {
	a, err := s.admin(ctx, 0)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, a.url+dashboard.RecordsPath, bytes.NewReader(query))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+a.token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("the replica answered: %s", bytes.TrimSpace(text))
	}
	return text, err
}
