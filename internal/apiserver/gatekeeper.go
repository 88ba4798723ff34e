package apiserver

import (
	"context"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	kubeadmission "k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/warning"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/rouse-dev/rouse/api/serving"
	"github.com/rouse-dev/rouse/internal/admission"
)

// gatekeeper is the admission plug-in: the shared rules, and those that a cluster has built in.
// It reads the store and no cache, so that a write may rely on the one just before it.
type gatekeeper struct {
	core coreclient.CoreV1Interface
	gate admission.Gate
}

func (gatekeeper) Handles(kubeadmission.Operation) bool { return true }

func (g gatekeeper) Admit(ctx context.Context, a kubeadmission.Attributes, _ kubeadmission.ObjectInterfaces) error {
	// The controllers derive their objects from admitted ones. Judging those again, by settings that may have changed
	// since, could block a deploy that was accepted. One that outlasts its namespace goes with its owner, or expires.
	if a.GetUserInfo().GetName() == user.APIServerUser {
		// The owners of fields would be half of such an object, and the server tracks none where it finds none.
		if object, ok := a.GetObject().(metav1.Object); ok && a.GetOperation() == kubeadmission.Create {
			object.SetManagedFields(nil)
		}
		return nil
	}
	if a.GetOperation() == kubeadmission.Create && a.GetResource().Resource != "namespaces" && a.GetNamespace() != "" {
		if err := g.namespaceIsOpen(ctx, a); err != nil {
			return err
		}
	}
	if err := reserved(a); err != nil {
		return kubeadmission.NewForbidden(a, err)
	}
	if a.GetOperation() == kubeadmission.Delete || a.GetSubresource() != "" || !admission.Ours(a.GetKind(), &serving.Settings{}) {
		return nil
	}
	return g.review(ctx, a)
}

func (g gatekeeper) namespaceIsOpen(ctx context.Context, a kubeadmission.Attributes) error {
	namespace, err := g.core.Namespaces().Get(ctx, a.GetNamespace(), metav1.GetOptions{})
	if err != nil || namespace.DeletionTimestamp == nil {
		return err
	}
	refusal := apierrors.NewForbidden(a.GetResource().GroupResource(), a.GetName(),
		fmt.Errorf("the namespace %s is being deleted; wait until it is gone, and make it again", namespace.Name))
	refusal.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: corev1.NamespaceTerminatingCause, Field: "metadata.namespace"}}
	return refusal
}

// reserved refuses the writes that only Rouse makes.
func reserved(a kubeadmission.Attributes) error {
	deleting := a.GetOperation() == kubeadmission.Delete
	switch resource := a.GetResource().Resource; {
	case resource == "customresourcedefinitions":
		return errors.New("rouse up serves a fixed set of kinds")
	case resource == "pods" && !deleting:
		return errors.New("on one machine a Pod only shows an instance; apply a Service or a Deployment")
	case resource == "replicasets" && !deleting:
		return errors.New("on one machine a ReplicaSet only shows a version of a Deployment; apply a Deployment")
	case resource == "namespaces" && deleting && slices.Contains(permanentNamespaces, a.GetName()):
		return errors.New("this namespace cannot be deleted")
	}
	return nil
}

func (g gatekeeper) review(ctx context.Context, a kubeadmission.Attributes) error {
	request := admission.Request{User: a.GetUserInfo().GetName()}
	var err error
	if request.Object, err = asUnstructured(a, a.GetObject()); err != nil {
		return err
	}
	if a.GetOperation() == kubeadmission.Update {
		if request.Old, err = asUnstructured(a, a.GetOldObject()); err != nil {
			return err
		}
	}
	configMaps, err := g.core.ConfigMaps(serving.SystemNamespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	request.Settings = serving.SettingsFrom(false, configMaps.Items)

	stored, findings := admission.Review(request)
	if len(findings.Mistakes()) == 0 {
		findings = append(findings, g.gate(ctx, stored, request.Old, a.IsDryRun())...)
	}
	for _, finding := range findings.Warnings() {
		warning.AddWarning(ctx, "", finding.String())
	}
	if mistakes := findings.Mistakes(); len(mistakes) > 0 {
		return admission.Refusal(a.GetKind().GroupKind(), a.GetName(), mistakes)
	}
	switch object := a.GetObject().(type) {
	case *unstructured.Unstructured:
		object.Object = stored.Object
	case *appsv1.Deployment:
		replicas, _, _ := unstructured.NestedInt64(stored.Object, "spec", "replicas")
		object.Labels, object.Annotations, object.Spec.Replicas = stored.GetLabels(), stored.GetAnnotations(), new(int32(replicas))
	}
	return nil
}

func asUnstructured(a kubeadmission.Attributes, object runtime.Object) (*unstructured.Unstructured, error) {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	converted := &unstructured.Unstructured{Object: content}
	converted.SetGroupVersionKind(a.GetKind())
	return converted, err
}
