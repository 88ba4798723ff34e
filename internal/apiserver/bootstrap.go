package apiserver

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	extensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	extensionsclient "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	extensionslisters "k8s.io/apiextensions-apiserver/pkg/client/listers/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"

	"github.com/rouse-dev/rouse/api/serving"
	"github.com/rouse-dev/rouse/internal/crd"
)

// permanentNamespaces always exist.
var permanentNamespaces = []string{metav1.NamespaceDefault, serving.SystemNamespace}

// bootstrap waits for the server, and gives it the namespaces and kinds that Rouse needs.
func bootstrap(ctx context.Context, config *rest.Config, served extensionslisters.CustomResourceDefinitionLister) error {
	core, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	extensions, err := extensionsclient.NewForConfig(config)
	if err != nil {
		return err
	}
	definitions, err := crd.All()
	if err != nil {
		return err
	}
	answers := func(path string) error {
		return keepTrying(ctx, "waiting for "+path, func() error { return core.RESTClient().Get().AbsPath(path).MaxRetries(0).Do(ctx).Error() })
	}
	if err := answers("/readyz"); err != nil {
		return err
	}
	for _, name := range permanentNamespaces {
		_, err := core.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return fmt.Errorf("making the namespace %s: %w", name, err)
		}
	}
	for _, definition := range definitions {
		if err := install(ctx, extensions.CustomResourceDefinitions(), served, definition); err != nil {
			return fmt.Errorf("installing %s: %w", definition.Name(), err)
		}
	}
	for _, definition := range definitions {
		err := keepTrying(ctx, "establishing "+definition.Name(), func() error {
			stored, err := served.Get(definition.Name())
			if err != nil {
				return err
			}
			if !definition.Is(stored) {
				return errors.New("an older definition is still served")
			}
			if err := discoverable(core, stored); err != nil {
				return err
			}
			return establish(ctx, extensions.CustomResourceDefinitions(), stored)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func keepTrying(ctx context.Context, what string, try func() error) error {
	var last error
	err := wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, func(context.Context) (bool, error) {
		last = try()
		return last == nil, nil
	})
	if err != nil {
		return fmt.Errorf("the API server did not start: %s: %w", what, last)
	}
	return nil
}

// install stores a definition, unless that is the one which is served.
func install(ctx context.Context, client extensionsclient.CustomResourceDefinitionInterface, served extensionslisters.CustomResourceDefinitionLister, d crd.Definition) error {
	if stored, err := served.Get(d.Name()); err == nil && d.Is(stored) {
		return nil
	}
	want, err := d.Object()
	if err != nil {
		return err
	}
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		stored, err := client.Get(ctx, want.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			_, err = client.Create(ctx, want, metav1.CreateOptions{})
		} else if err == nil {
			stored.Annotations, stored.Spec = want.Annotations, want.Spec
			_, err = client.Update(ctx, stored, metav1.UpdateOptions{})
		}
		return err
	})
}

// establish returns nil once a definition is served.
func establish(ctx context.Context, client extensionsclient.CustomResourceDefinitionInterface, stored *extensionsv1.CustomResourceDefinition) error {
	if !apihelpers.IsCRDConditionTrue(stored, extensionsv1.Established) {
		return fmt.Errorf("not established: %v", stored.Status.Conditions)
	}
	// For the sake of replicas that this server does not have, Kubernetes delays every create by
	// two seconds while a definition is new. So the definition is made to look older.
	if time.Since(apihelpers.FindCRDCondition(stored, extensionsv1.Established).LastTransitionTime.Time) >= 10*time.Second {
		return nil
	}
	older := stored.DeepCopy()
	apihelpers.FindCRDCondition(older, extensionsv1.Established).LastTransitionTime = metav1.NewTime(time.Now().Add(-time.Minute))
	_, err := client.UpdateStatus(ctx, older, metav1.UpdateOptions{})
	return err
}

func discoverable(core kubernetes.Interface, definition *extensionsv1.CustomResourceDefinition) error {
	list, err := core.Discovery().ServerResourcesForGroupVersion(definition.Spec.Group + "/" + definition.Spec.Versions[0].Name)
	if err != nil {
		return err
	}
	for _, resource := range list.APIResources {
		if resource.Name == definition.Spec.Names.Plural {
			return nil
		}
	}
	return fmt.Errorf("not listed in %s", list.GroupVersion)
}
