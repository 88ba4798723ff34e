package crd

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"
)

// digestAnnotation says which text a stored definition was made from.
const digestAnnotation = "rouse.dev/digest"

// Install makes a cluster serve the definitions of a group, in place of any of the same names, and keeps the objects of those.
// They are no part of the chart, so that no uninstall can take them, and every upgrade brings them up to date.
func Install(ctx context.Context, c client.Client, group string) error {
	entries, err := files.ReadDir(".")
	for _, entry := range entries {
		if err == nil && strings.HasPrefix(entry.Name(), group+"_") {
			err = install(ctx, c, entry.Name())
		}
	}
	return err
}

func install(ctx context.Context, c client.Client, file string) error {
	text, err := files.ReadFile(file)
	if err != nil {
		return err
	}
	wanted, digest := &unstructured.Unstructured{}, fmt.Sprintf("%.8x", sha256.Sum256(text))
	if err := yaml.Unmarshal(text, wanted); err != nil {
		return err
	}
	wanted.SetAnnotations(map[string]string{digestAnnotation: digest})
	// Eventing finds the kinds that can be sinks by this label.
	if kind, _, _ := unstructured.NestedString(wanted.Object, "spec", "names", "kind"); kind == "Service" || kind == "Route" || kind == "DomainMapping" {
		wanted.SetLabels(map[string]string{"duck.knative.dev/addressable": "true"})
	}
	err = wait.PollUntilContextCancel(ctx, 50*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		var stored apiextensionsv1.CustomResourceDefinition
		err := c.Get(ctx, client.ObjectKeyFromObject(wanted), &stored)
		switch next := wanted.DeepCopy(); {
		case apierrors.IsNotFound(err):
			// Unlike a plain create, this can be allowed for one name alone.
			err = c.Apply(ctx, client.ApplyConfigurationFromUnstructured(next), client.FieldOwner("rouse"))
		case err != nil:
		case stored.DeletionTimestamp != nil:
			err = errors.New("it is being deleted")
		case stored.Annotations[digestAnnotation] == digest:
			return apihelpers.IsCRDConditionTrue(&stored, apiextensionsv1.Established), nil
		default:
			// Whole, so that Knative's conversion webhook goes, and the labels by which its uninstall, or KEDA's, would find it.
			next.SetResourceVersion(stored.ResourceVersion)
			err = c.Update(ctx, next)
		}
		if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
			err = nil // another replica was first
		}
		return false, err
	})
	if err != nil {
		return fmt.Errorf("cannot install the CRD %s: %w", wanted.GetName(), err)
	}
	return nil
}
