package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/rouse-dev/rouse/api/serving/v1"
	"github.com/rouse-dev/rouse/internal/controller"
	"github.com/rouse-dev/rouse/internal/datadir"
	"github.com/rouse-dev/rouse/internal/outage"
)

// fieldManager owns what rouse apply, deploy and rollback write.
const fieldManager = "rouse"

// patiently outlasts the status writes of a rollout, each of which can make an edit conflict.
var patiently = wait.Backoff{Steps: 30, Duration: 10 * time.Millisecond, Jitter: 1}

// target is the flags that choose a server and a namespace.
type target struct {
	kubeconfig, context, namespace string
	// clusterOnly passes over a running rouse up.
	clusterOnly bool
}

func (t *target) addFlags(cmd *cobra.Command) {
	local := "a running rouse up, else "
	if t.clusterOnly {
		local = ""
	}
	cmd.Flags().StringVar(&t.kubeconfig, "kubeconfig", "", "the kubeconfig `file` (default: $KUBECONFIG, else "+local+"~/.kube/config)")
	cmd.Flags().StringVar(&t.context, "context", "", "the kubeconfig's context to use")
	cmd.Flags().StringVarP(&t.namespace, "namespace", "n", "", "the namespace (default: the context's)")
}

// session is a connection, and where to print.
type session struct {
	client.WithWatch
	config    *rest.Config
	source    string // how the server was chosen
	namespace string
	out, log  io.Writer
}

func (t *target) rules() (*clientcmd.ClientConfigLoadingRules, string) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.MigrationRules = nil
	rules.ExplicitPath = t.kubeconfig
	switch dir, err := datadir.Default(); {
	case t.kubeconfig != "":
		return rules, t.kubeconfig
	case os.Getenv(clientcmd.RecommendedConfigPathEnvVar) != "":
		return rules, "$KUBECONFIG"
	case t.context == "" && !t.clusterOnly && err == nil && datadir.Holder(dir) != 0:
		rules.ExplicitPath = filepath.Join(dir, "kubeconfig")
		return rules, "the running rouse up"
	}
	return rules, "~/.kube/config"
}

func (t *target) connect(cmd *cobra.Command) (*session, error) {
	rules, source := t.rules()
	file, err := rules.Load()
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", source, err)
	}
	// Not the deferred loader, which would fall back to a cluster that this process happens to be in.
	loader := clientcmd.NewNonInteractiveClientConfig(*file, t.context, &clientcmd.ConfigOverrides{}, rules)
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, fmt.Errorf("%s names no server; start one with rouse up, or give --kubeconfig", source)
	} else if err != nil {
		return nil, fmt.Errorf("cannot use %s: %w", source, err)
	}
	namespace, _, err := loader.Namespace()
	if err != nil {
		return nil, err
	}
	// Commands show the same warnings themselves, with their lines.
	config.QPS, config.WarningHandlerWithContext = -1, rest.NoWarnings{}
	outage.DoubtRefusals(config)
	c, err := client.NewWithWatch(config, client.Options{Scheme: controller.NewScheme()})
	return &session{
		WithWatch: c, config: config, source: source, namespace: cmp.Or(t.namespace, namespace),
		out: cmd.OutOrStdout(), log: cmd.ErrOrStderr(),
	}, err
}

// connectToChange also says which server it chose.
func (t *target) connectToChange(cmd *cobra.Command) (*session, error) {
	s, err := t.connect(cmd)
	if err == nil {
		fmt.Fprintf(s.log, "Using %s, from %s.\n", s.config.Host, s.source)
	}
	return s, err
}

// isCluster tells Kubernetes from rouse up, which has no Nodes.
func (s *session) isCluster() bool {
	_, err := s.RESTMapper().RESTMapping(schema.GroupKind{Kind: "Node"}, "v1")
	return err == nil
}

func (s *session) key(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: s.namespace, Name: name}
}

func (s *session) service(ctx context.Context, name string) (*v1.Service, error) {
	service := &v1.Service{}
	err := s.Get(ctx, s.key(name), service)
	if apierrors.IsNotFound(err) {
		err = s.notFound(ctx, kinds[0], name)
	}
	return service, err
}

// edit changes a Service, starting over if somebody else does so meanwhile.
func (s *session) edit(ctx context.Context, name, manager string, change func(*v1.Service) error) (service *v1.Service, err error) {
	err = retry.RetryOnConflict(patiently, func() error {
		if service, err = s.service(ctx, name); err != nil {
			return err
		}
		if err := change(service); err != nil {
			return err
		}
		return s.Update(ctx, service, client.FieldOwner(manager))
	})
	return service, err
}

// inPlainWords gives the errors that any command may meet, and says what to do about them.
func inPlainWords(err error) string {
	if dial, ok := errors.AsType[*net.OpError](err); ok && dial.Op == "dial" {
		return fmt.Sprintf("cannot reach the server (%v); start it with rouse up, or choose another with --kubeconfig", dial)
	}
	if apierrors.IsUnauthorized(err) {
		return "the server refused the credentials; use the kubeconfig that rouse up prints"
	}
	if meta.IsNoMatchError(err) && strings.Contains(err.Error(), v1.GroupVersion.Group) {
		return "this server does not serve " + v1.GroupVersion.Group + "; run rouse install, start rouse up, or choose another server with --kubeconfig"
	}
	return err.Error()
}
