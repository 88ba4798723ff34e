package scaledobject

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rouse-dev/rouse/api/keda"
	"github.com/rouse-dev/rouse/internal/controller"
)

var scaleKind = autoscalingv1.SchemeGroupVersion.WithKind("Scale")

// mark gives an object the label by which the webhook and the cache see it.
func mark(object metav1.Object, t *target, scaledObject string) {
	original := strconv.Itoa(int(t.original()))
	object.SetLabels(controller.With(object.GetLabels(), map[string]string{keda.ScaledByLabel: scaledObject}))
	object.SetAnnotations(controller.With(object.GetAnnotations(), map[string]string{keda.OriginalReplicasAnnotation: original}))
}

// claim marks a stored target, and leaves in its object what was stored.
func (c *Controller) claim(ctx context.Context, t *target, scaledObject string) error {
	if t.GetLabels()[keda.ScaledByLabel] == scaledObject {
		return nil
	}
	before := t.DeepCopyObject().(client.Object)
	mark(t, t, scaledObject)
	return c.live.Patch(ctx, t.Object, client.MergeFrom(before))
}

// release undoes claim, unless another ScaledObject has the target by now.
func (c *Controller) release(ctx context.Context, kind schema.GroupKind, key controller.Key, scaledObject string) error {
	object := provable(kind)
	if object == nil {
		return nil
	}
	if err := c.live.Get(ctx, key, object); err != nil || object.GetLabels()[keda.ScaledByLabel] != scaledObject {
		return client.IgnoreNotFound(err)
	}
	before := object.DeepCopyObject().(client.Object)
	delete(object.GetLabels(), keda.ScaledByLabel)
	delete(object.GetAnnotations(), keda.OriginalReplicasAnnotation)
	delete(object.GetAnnotations(), keda.RolloutAnnotation)
	return client.IgnoreNotFound(c.live.Patch(ctx, object, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})))
}

// setReplicas fails with a conflict if the target has changed, since it may have a new template.
//
// Whoever changes a field comes to own it, and a later server-side apply of another value then conflicts.
// But a write to a Scale that nobody owns is not recorded. So the field is first taken from its owners, and never gets a new one.
func (c *Controller) setReplicas(ctx context.Context, t *target, n int) (err error) {
	key, version := client.ObjectKeyFromObject(t), t.GetResourceVersion()
	if t.template == nil || slices.ContainsFunc(t.GetManagedFields(), ownsReplicas) {
		if version, err = c.disown(ctx, stub(t.kind, key), version); err != nil {
			return err
		}
	}
	scale := stub(scaleKind, key)
	scale.SetResourceVersion(version)
	_ = unstructured.SetNestedField(scale.Object, int64(n), "spec", "replicas") // the stub has no spec to be in the way
	return c.live.SubResource("scale").Update(ctx, stub(t.kind, key), client.WithSubResourceBody(scale))
}

// fieldSet is a manager's fields, to the depth that matters here.
type fieldSet map[string]map[string]json.RawMessage

func fieldsOf(entry metav1.ManagedFieldsEntry) (fields fieldSet) {
	if entry.FieldsV1 != nil {
		_ = json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) // the API server wrote it
	}
	return fields
}

func ownsReplicas(entry metav1.ManagedFieldsEntry) bool {
	return fieldsOf(entry)["f:spec"]["f:replicas"] != nil
}

// disown returns the object's version once nobody owns its replicas. Of a kind that Rouse may only scale, it changes nothing.
func (c *Controller) disown(ctx context.Context, object *unstructured.Unstructured, version string) (string, error) {
	if err := c.live.Get(ctx, client.ObjectKeyFromObject(object), object); apierrors.IsForbidden(err) {
		return version, nil
	} else if err != nil {
		return "", err
	} else if object.GetResourceVersion() != version {
		return "", apierrors.NewConflict(schema.GroupResource{}, object.GetName(), errors.New("it has changed"))
	}
	entries := object.GetManagedFields()
	if !slices.ContainsFunc(entries, ownsReplicas) {
		return version, nil
	}
	for i, entry := range entries {
		if fields := fieldsOf(entry); ownsReplicas(entry) {
			if delete(fields["f:spec"], "f:replicas"); len(fields["f:spec"]) == 0 {
				delete(fields, "f:spec")
			}
			text, _ := json.Marshal(fields) // it was JSON
			entries[i].FieldsV1 = metav1.NewFieldsV1(string(text))
		}
	}
	patch, _ := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{ResourceVersion: version, ManagedFields: entries}})
	if err := c.live.Patch(ctx, object, client.RawPatch(types.MergePatchType, patch)); apierrors.IsForbidden(err) {
		return version, nil
	} else if err != nil {
		return "", err
	}
	return object.GetResourceVersion(), nil
}

// Trim is the transform for the cache of targets. Of the managed fields, it keeps only the fact that replicas has an owner.
func Trim(object any) (any, error) {
	if o, ok := object.(metav1.Object); ok {
		owned := slices.ContainsFunc(o.GetManagedFields(), ownsReplicas)
		if o.SetManagedFields(nil); owned {
			o.SetManagedFields([]metav1.ManagedFieldsEntry{{FieldsV1: metav1.NewFieldsV1(`{"f:spec":{"f:replicas":{}}}`)}})
		}
		delete(o.GetAnnotations(), "kubectl.kubernetes.io/last-applied-configuration")
	}
	return object, nil
}
