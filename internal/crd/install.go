package crd

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Install makes a cluster serve the definitions of a group, in place of any of the same names, and keeps the objects of those.
// They are no part of the chart, so that no uninstall can take them, and every upgrade brings them up to date.
func Install(ctx context.Context, c client.Client, group string) error {
	all, err := All()
	for _, d := range all {
		if err == nil && d.Group == group {
			err = d.install(ctx, c)
		}
	}
	return err
}

func (d Definition) install(ctx context.Context, c client.Client) error {
	err := wait.PollUntilContextCancel(ctx, 50*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		var stored apiextensionsv1.CustomResourceDefinition
		err := c.Get(ctx, client.ObjectKey{Name: d.Name()}, &stored)
		switch {
		case client.IgnoreNotFound(err) != nil:
		case stored.DeletionTimestamp != nil:
			err = errors.New("it is being deleted")
		case d.Is(&stored):
			return apihelpers.IsCRDConditionTrue(&stored, apiextensionsv1.Established), nil
		default:
			err = d.store(ctx, c, stored.ResourceVersion)
		}
		if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
			err = nil // another replica was first
		}
		return false, err
	})
	if err != nil {
		return fmt.Errorf("cannot install the CRD %s: %w", d.Name(), err)
	}
	return nil
}

// store replaces that version of the definition or, given "", makes it.
func (d Definition) store(ctx context.Context, c client.Client, version string) error {
	wanted := &unstructured.Unstructured{}
	if err := d.parse(wanted); err != nil {
		return err
	}
	// Eventing finds the kinds that can be sinks by this label.
	if d.Plural == "services" || d.Plural == "routes" || d.Plural == "domainmappings" {
		wanted.SetLabels(map[string]string{"duck.knative.dev/addressable": "true"})
	}
	if version == "" {
		// Unlike a plain create, this can be allowed for one name alone.
		return c.Apply(ctx, client.ApplyConfigurationFromUnstructured(wanted), client.FieldOwner("rouse"))
	}
	// Whole, so that Knative's conversion webhook goes, and the labels by which its uninstall, or KEDA's, would find it.
	wanted.SetResourceVersion(version)
	return c.Update(ctx, wanted)
}
