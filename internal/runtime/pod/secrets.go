package pod

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rouse-dev/rouse/internal/runtime"
)

// cutAt is about the length at which the kubelet cuts a log's front off, perhaps in the middle of a secret.
const cutAt = 2000

// redacted returns the end of text, without the values of the Secrets that the revision is given.
func (r *Runtime) redacted(text string, t *runtime.Template) string {
	if text = strings.TrimSpace(text); text == "" {
		return ""
	}
	ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
	defer cancel()
	var values []string
	for _, name := range secretsOf(&t.Spec.PodSpec) {
		var secret corev1.Secret
		if err := r.Client.Get(ctx, client.ObjectKey{Namespace: t.Revision.Namespace, Name: name}, &secret); client.IgnoreNotFound(err) != nil {
			return "(withheld, since the Secret " + name + " cannot be read to keep its values out)"
		}
		for _, value := range secret.Data {
			values = append(values, string(value))
		}
	}
	lines := strings.Split(text, "\n")
	if len(text) >= cutAt {
		lines = lines[1:]
	}
	return runtime.Excerpt(lines, values)
}

func secretsOf(spec *corev1.PodSpec) (names []string) {
	for _, c := range runtime.Containers(spec) {
		for _, from := range c.EnvFrom {
			if from.SecretRef != nil {
				names = append(names, from.SecretRef.Name)
			}
		}
		for _, variable := range c.Env {
			if from := variable.ValueFrom; from != nil && from.SecretKeyRef != nil {
				names = append(names, from.SecretKeyRef.Name)
			}
		}
	}
	for _, volume := range spec.Volumes {
		if volume.Secret != nil {
			names = append(names, volume.Secret.SecretName)
		}
		if volume.Projected == nil {
			continue
		}
		for _, source := range volume.Projected.Sources {
			if source.Secret != nil {
				names = append(names, source.Secret.Name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
