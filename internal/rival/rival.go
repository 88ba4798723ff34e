// Package rival finds another program that would act on the same objects as Rouse.
package rival

import (
	"context"
	"fmt"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Knative returns what to do about Knative Serving's controller or webhooks, or "" if the cluster has neither.
func Knative(ctx context.Context, c client.Reader) (advice string, err error) {
	commands, err := running(ctx, c, client.MatchingLabels{"app.kubernetes.io/name": "knative-serving", "app.kubernetes.io/component": "controller"})
	if err != nil {
		return "", fmt.Errorf("cannot look for Knative's controller: %w", err)
	}
	for _, hook := range []struct {
		kind, name string
		into       client.Object
	}{
		{"mutating", "webhook.serving.knative.dev", &admissionv1.MutatingWebhookConfiguration{}},
		{"validating", "validation.webhook.serving.knative.dev", &admissionv1.ValidatingWebhookConfiguration{}},
	} {
		if err := c.Get(ctx, client.ObjectKey{Name: hook.name}, hook.into); err == nil {
			commands = append(commands, fmt.Sprintf("kubectl delete %swebhookconfiguration %s", hook.kind, hook.name))
		} else if client.IgnoreNotFound(err) != nil {
			return "", fmt.Errorf("cannot look for Knative's webhooks: %w", err)
		}
	}
	if len(commands) == 0 {
		return "", nil
	}
	return "Knative Serving is installed, and Rouse will not compete with it. Remove these parts of it, and keep its CRDs, " +
		"since deleting one deletes all of its objects:\n  " + strings.Join(commands, "\n  "), nil
}

// KEDA returns what to do about KEDA's operator, or "" if the cluster runs none.
func KEDA(ctx context.Context, c client.Reader) (advice string, err error) {
	commands, err := running(ctx, c, client.MatchingLabels{"app.kubernetes.io/name": "keda-operator"})
	if err != nil {
		return "", fmt.Errorf("cannot look for KEDA's operator: %w", err)
	} else if len(commands) == 0 {
		return "", nil
	}
	return "KEDA is running, so Rouse leaves ScaledObjects and ScaledJobs to it. Rouse takes them over once you remove its operator. " +
		"Do not uninstall its chart first, which deletes its CRDs and all of their objects:\n  " + strings.Join(commands, "\n  "), nil
}

// running returns the commands that delete those of the labelled Deployments that have Pods, or are to.
func running(ctx context.Context, c client.Reader, labels client.MatchingLabels) (commands []string, _ error) {
	var deployments appsv1.DeploymentList
	err := c.List(ctx, &deployments, labels)
	for _, d := range deployments.Items {
		if ptr.Deref(d.Spec.Replicas, 1) > 0 || d.Status.Replicas > 0 {
			commands = append(commands, fmt.Sprintf("kubectl delete deployment -n %s %s", d.Namespace, d.Name))
		}
	}
	return commands, err
}
