package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rouse-dev/rouse/api/serving"
	v1 "github.com/rouse-dev/rouse/api/serving/v1"
)

func (s *session) awaitInstallation(ctx context.Context, c *choices) error {
	began, last := time.Now(), ""
	err := wait.PollUntilContextCancel(ctx, 250*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		missing := s.missingFromInstallation(ctx, c)
		if missing != last && missing != "" && ctx.Err() == nil {
			last = missing
			fmt.Fprintf(s.out, "%6.2fs %s\n", time.Since(began).Seconds(), missing)
		}
		return missing == "", nil
	})
	if err != nil {
		return codedError{exitTimedOut, fmt.Errorf("timed out, and Rouse does not serve yet: %s; kubectl logs -n %s deploy/rouse may say more", last, serving.SystemNamespace)}
	}
	if !c.Serving {
		fmt.Fprintf(s.out, "%6.2fs Rouse is serving, with only its KEDA half.\n", time.Since(began).Seconds())
		return nil
	}
	fmt.Fprintf(s.out, "%6.2fs Rouse is serving. The gateway is port 80 of the Service rouse in %s.\n", time.Since(began).Seconds(), serving.SystemNamespace)
	if domains := (&corev1.ConfigMap{}); c.Domain == "" && (s.Get(ctx, client.ObjectKey{Namespace: serving.SystemNamespace, Name: "config-domain"}, domains) != nil || len(domains.Data) == 0) {
		fmt.Fprintln(s.out, "Services are cluster-local until there is a domain; rouse install --domain example.com sets one.")
	}
	return nil
}

// missingFromInstallation returns "" once every replica is new and ready, and the API server reaches the webhooks.
func (s *session) missingFromInstallation(ctx context.Context, c *choices) string {
	var d appsv1.Deployment
	var pods corev1.PodList
	if err := errors.Join(s.Get(ctx, installation, &d), s.List(ctx, &pods, client.InNamespace(serving.SystemNamespace), replicaLabels)); err != nil {
		return err.Error()
	}
	if want := *d.Spec.Replicas; d.Status.ObservedGeneration < d.Generation || d.Status.UpdatedReplicas < want || d.Status.Replicas > want || d.Status.AvailableReplicas < want {
		return cmp.Or(troubleOf(&d, pods.Items), "waiting for the replicas")
	}
	if !c.Serving {
		// The webhooks that are left fail open, so only a refusal shows that they are reached.
		probe := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: serving.SystemNamespace, Name: "config-rouse"}, Data: map[string]string{"probe": ""}}
		if err := s.Create(ctx, probe, client.DryRunAll); !apierrors.IsInvalid(err) {
			return "waiting for the API server to reach Rouse"
		}
		return ""
	}
	probe := &v1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: serving.SystemNamespace, GenerateName: "probe-"}}
	probe.Spec.Template.Spec.Containers = []corev1.Container{{Image: "probe"}}
	// Any verdict of Rouse's own will do.
	if err := s.Create(ctx, probe, client.DryRunAll); err != nil && !apierrors.IsInvalid(err) {
		return "waiting for the API server to reach Rouse: " + err.Error()
	}
	return ""
}

func troubleOf(d *appsv1.Deployment, pods []corev1.Pod) string {
	for _, c := range d.Status.Conditions {
		if c.Type == appsv1.DeploymentReplicaFailure {
			return c.Message
		}
	}
	for _, pod := range pods {
		for _, c := range pod.Status.Conditions {
			if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
				return c.Message
			}
		}
		for _, c := range pod.Status.ContainerStatuses {
			if exit := c.LastTerminationState.Terminated; exit != nil && !c.Ready {
				return fmt.Sprintf("a replica exited with code %d: %s", exit.ExitCode, strings.TrimSpace(exit.Message))
			} else if c.State.Waiting != nil && c.State.Waiting.Message != "" {
				return c.State.Waiting.Message
			}
		}
	}
	return ""
}
