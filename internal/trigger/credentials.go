package trigger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rouse-dev/rouse/api/keda/v1alpha1"
	"github.com/rouse-dev/rouse/internal/runtime"
)

// credentials are what a trigger takes from outside its own metadata.
type credentials struct {
	// parameters are its authentication's, and variables are those of the target that it names.
	parameters, variables map[string]string
	// secrets are the values among those that came from a Secret.
	secrets  []string
	identity *v1alpha1.PodIdentity
	// lent holds if it may use Rouse's cloud identity.
	lent bool
}

// credentials reads only from the owner's namespace, apart from what a ClusterTriggerAuthentication offers to all.
func (w *world) credentials(ctx context.Context, t *v1alpha1.Trigger) (*credentials, error) {
	c := &credentials{parameters: map[string]string{}, variables: map[string]string{}, lent: w.Settings().Triggers.LendsIdentityTo(w.owner.Namespace)}
	for _, key := range slices.Sorted(maps.Keys(t.Metadata)) {
		if name := t.Metadata[key]; strings.HasSuffix(key, envSuffix) && name != "" {
			var err error
			if c.variables[name], err = w.variable(ctx, c, w.owner.Container, name); err != nil {
				return nil, fmt.Errorf("%s: %w", key, err)
			}
		}
	}
	ref := t.AuthenticationRef
	if ref == nil {
		return c, nil
	}
	spec, namespace, err := w.authentication(ctx, ref)
	if err == nil {
		err = w.authenticate(ctx, c, spec, namespace)
	}
	if err != nil {
		return nil, fmt.Errorf("the %s %s: %w", cmp.Or(ref.Kind, "TriggerAuthentication"), ref.Name, err)
	}
	if spec.UsesIdentity() {
		// Only an operator can make one for the whole cluster.
		c.identity, c.lent = spec.PodIdentity, c.lent || ref.IsCluster()
	}
	return c, nil
}

// authentication also returns the namespace of its Secrets.
func (w *world) authentication(ctx context.Context, ref *v1alpha1.AuthenticationRef) (*v1alpha1.AuthenticationSpec, string, error) {
	if ref.IsCluster() {
		var found v1alpha1.ClusterTriggerAuthentication
		err := w.Cache.Get(ctx, client.ObjectKey{Name: ref.Name}, &found)
		return &found.Spec, w.Settings().Triggers.ClusterNamespace, absent(err)
	}
	var found v1alpha1.TriggerAuthentication
	err := w.Cache.Get(ctx, client.ObjectKey{Namespace: w.owner.Namespace, Name: ref.Name}, &found)
	return &found.Spec, w.owner.Namespace, absent(err)
}

func absent(err error) error {
	if err != nil && client.IgnoreNotFound(err) == nil {
		return errors.New("it does not exist")
	}
	return err
}

func (w *world) authenticate(ctx context.Context, c *credentials, spec *v1alpha1.AuthenticationSpec, namespace string) (err error) {
	if mistakes := spec.Validate(); len(mistakes) > 0 {
		return errors.New(mistakes[0].String())
	}
	for _, e := range spec.Env {
		if c.parameters[e.Parameter], err = w.variable(ctx, c, e.ContainerName, e.Name); err != nil {
			return err
		}
	}
	for i, ref := range slices.Concat(spec.ConfigMapTargetRef, spec.SecretTargetRef) {
		from := runtime.Source{Secret: i >= len(spec.ConfigMapTargetRef), Name: ref.Name}
		data, err := from.Read(ctx, w.Sources, namespace)
		if err != nil {
			return err
		}
		// One authentication may list more than every trigger needs, but a key that is not there is a mistake.
		value, found := data[ref.Key]
		if !found {
			return fmt.Errorf("%v has no key %q", from, ref.Key)
		}
		if c.parameters[ref.Parameter] = value; from.Secret {
			c.secrets = append(c.secrets, value)
		}
	}
	return nil
}

// variable returns one that the target's own spec gives a container. Those of Rouse itself are out of reach.
func (w *world) variable(ctx context.Context, c *credentials, container, name string) (string, error) {
	pod, err := w.owner.Pod(ctx)
	if err != nil {
		return "", err
	}
	i := slices.IndexFunc(pod.Containers, func(c corev1.Container) bool { return container == "" || c.Name == container })
	if i < 0 {
		return "", fmt.Errorf("the target has no container %q", container)
	}
	variables, err := runtime.Declared(ctx, w.Sources, w.owner.Namespace, &pod.Containers[i])
	if err != nil {
		return "", err
	}
	if variables.Values[name] == "" {
		return "", fmt.Errorf("the container %s has no value for the variable %q", pod.Containers[i].Name, name)
	}
	c.secrets = append(c.secrets, variables.Secrets()...)
	slices.Sort(c.secrets)
	return variables.Values[name], nil
}
