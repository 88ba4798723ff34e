package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	corev1config "k8s.io/client-go/applyconfigurations/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rouse-dev/rouse/api/serving"
	"github.com/rouse-dev/rouse/deploy"
	"github.com/rouse-dev/rouse/internal/rival"
)

// installedWith, on Rouse's Deployment, keeps the choices of the last install for the next.
const installedWith = "rouse.dev/installed-with"

var (
	installation  = client.ObjectKey{Namespace: serving.SystemNamespace, Name: "rouse"}
	replicaLabels = client.MatchingLabels{"app.kubernetes.io/name": "rouse"}
)

// choices are the chart's values that rouse install has flags for.
type choices struct {
	Image       string   `json:"image"`
	Replicas    int      `json:"replicas"`
	Domain      string   `json:"domain"`
	ServiceType string   `json:"serviceType"`
	Args        []string `json:"args"`
	Serving     bool     `json:"serving"`
	KEDA        bool     `json:"keda"`
}

func installCommand() *cobra.Command {
	t, w := target{clusterOnly: true}, waiting{wait: true}
	var c choices
	cmd := &cobra.Command{
		Use:   "install --image IMAGE",
		Short: "Install or upgrade Rouse on a cluster, and wait until it serves",
		Long: `Install or upgrade Rouse on a cluster, and wait until it serves. This applies the objects of the Helm chart.
A flag that is left out keeps the value that it had at the last install.`,
		Args: expectArgs(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, existing, err := t.connectToInstallation(cmd)
			if err != nil {
				return err
			}
			if err := c.complete(cmd, existing); err != nil {
				return err
			}
			if advice, err := rival.Knative(cmd.Context(), s); c.Serving && (err != nil || advice != "") {
				return cmp.Or(err, errors.New(advice+"\nTo leave Knative be, install with --serving=false."))
			}
			if advice, _ := rival.KEDA(cmd.Context(), s); c.KEDA && advice != "" {
				fmt.Fprintln(s.log, advice)
			}
			ctx, cancel := w.bounded(cmd.Context())
			defer cancel()
			if err := s.install(ctx, &c); err != nil {
				return err
			}
			return s.awaitInstallation(ctx, &c)
		},
	}
	t.addFlags(cmd)
	flags := cmd.Flags()
	flags.StringVar(&c.Image, "image", "", "the `image` whose entry point is the rouse binary")
	flags.IntVar(&c.Replicas, "replicas", 2, "how many Pods to run")
	flags.StringVar(&c.Domain, "domain", "", "Services answer at NAME.NAMESPACE.`domain`; with none, here or in config-domain, all are cluster-local")
	flags.StringVar(&c.ServiceType, "service-type", "LoadBalancer", "the `type` of the core Service in front of the gateway: LoadBalancer, NodePort or ClusterIP")
	addHalfFlags(cmd, &c.Serving, &c.KEDA)
	flags.StringArrayVar(&c.Args, "serve-flag", nil, "a `flag` for rouse serve, as in --serve-flag=--trusted-proxies=10.0.0.0/8")
	flags.DurationVar(&w.timeout, "timeout", 5*time.Minute, "how long to wait")
	return cmd
}

// connectToInstallation also returns Rouse's Deployment, which is empty if there is none.
func (t *target) connectToInstallation(cmd *cobra.Command) (*session, *appsv1.Deployment, error) {
	if t.namespace != "" && t.namespace != serving.SystemNamespace {
		return nil, nil, fmt.Errorf("the namespace of an installation is always %s; leave out --namespace", serving.SystemNamespace)
	}
	s, err := t.connectToChange(cmd)
	if err != nil {
		return nil, nil, err
	}
	existing := &appsv1.Deployment{}
	if err = client.IgnoreNotFound(s.Get(cmd.Context(), installation, existing)); !s.isCluster() && (err == nil || meta.IsNoMatchError(err)) {
		err = errors.New("this server is rouse up, not a cluster; choose one with --kubeconfig or --context")
	}
	if release := existing.Annotations["meta.helm.sh/release-name"]; release != "" {
		err = fmt.Errorf("this installation is the Helm release %q; change it with helm", release)
	}
	return s, existing, err
}

func (c *choices) complete(cmd *cobra.Command, existing *appsv1.Deployment) error {
	if text, installed := existing.Annotations[installedWith]; installed {
		old := choices{Serving: true, KEDA: true}
		if err := json.Unmarshal([]byte(text), &old); err != nil {
			return fmt.Errorf("the annotation %s of the Deployment %s cannot be read; remove it, and give every flag: %w", installedWith, installation, err)
		}
		keepUnless(cmd, "image", &c.Image, old.Image)
		keepUnless(cmd, "replicas", &c.Replicas, old.Replicas)
		keepUnless(cmd, "domain", &c.Domain, old.Domain)
		keepUnless(cmd, "service-type", &c.ServiceType, old.ServiceType)
		keepUnless(cmd, "serve-flag", &c.Args, old.Args)
		keepUnless(cmd, "serving", &c.Serving, old.Serving)
		keepUnless(cmd, "keda", &c.KEDA, old.KEDA)
	}
	c.Args = slices.DeleteFunc(c.Args, func(arg string) bool { return arg == "" })
	switch serve := serveCommand(); {
	case c.Image == "":
		return errors.New("give --image; the Dockerfile builds one, which the cluster must be able to pull")
	case c.Replicas < 1:
		return errors.New("--replicas must be 1 or more")
	case !slices.Contains([]string{"LoadBalancer", "NodePort", "ClusterIP"}, c.ServiceType):
		return fmt.Errorf("--service-type %q is not LoadBalancer, NodePort or ClusterIP", c.ServiceType)
	case serve.ParseFlags(c.Args) != nil || serve.Flags().NArg() > 0:
		return fmt.Errorf("--serve-flag %q is not what rouse serve --help lists", c.Args)
	case serve.Flags().Changed("serving") || serve.Flags().Changed("keda"):
		return errors.New("give --serving and --keda to rouse install itself, since rights and webhooks go with them")
	case !c.Serving && !c.KEDA:
		return errNoHalf
	case c.Domain != "":
		return checkDomain(c.Domain)
	}
	return nil
}

func keepUnless[T any](cmd *cobra.Command, flag string, value *T, old T) {
	if !cmd.Flags().Changed(flag) {
		*value = old
	}
}

func (c *choices) objects() (objects []*unstructured.Unstructured, err error) {
	text, err := deploy.Render(deploy.Values{
		"image": c.Image, "replicas": c.Replicas, "domain": c.Domain, "args": c.Args, "serving": c.Serving, "keda": c.KEDA,
		"service": deploy.Values{"type": c.ServiceType},
	})
	for documents := yaml.NewYAMLToJSONDecoder(bytes.NewReader(text)); err == nil; {
		object := &unstructured.Unstructured{}
		if err = documents.Decode(&object.Object); len(object.Object) > 0 {
			objects = append(objects, object)
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return objects, err
}

func (s *session) install(ctx context.Context, c *choices) error {
	objects, err := c.objects()
	if err != nil {
		return err
	}
	record, err := json.Marshal(c)
	if err != nil {
		return err
	}
	owner := client.FieldOwner(fieldManager)
	namespace := corev1config.Namespace(serving.SystemNamespace).WithLabels(map[string]string{"pod-security.kubernetes.io/enforce": "restricted"})
	if err := s.Apply(ctx, namespace, owner, client.ForceOwnership); err != nil {
		return err
	}
	for _, object := range objects {
		if object.GetKind() == "Deployment" {
			object.SetAnnotations(map[string]string{installedWith: string(record)})
		}
		if err := s.Apply(ctx, client.ApplyConfigurationFromUnstructured(object), owner, client.ForceOwnership); err != nil {
			return fmt.Errorf("cannot apply the %s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
	if !c.Serving {
		return client.IgnoreNotFound(s.Delete(ctx, &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: installation.Namespace, Name: installation.Name}}))
	}
	return nil
}
