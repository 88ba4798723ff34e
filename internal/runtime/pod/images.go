package pod

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rouse-dev/rouse/api/serving"
	"github.com/rouse-dev/rouse/internal/registry"
	"github.com/rouse-dev/rouse/internal/runtime"
)

// pinnable reports whether a container's image is to be run by its digest.
func pinnable(c *corev1.Container, settings *serving.Deployment) bool {
	return c.ImagePullPolicy != corev1.PullNever && !slices.Contains(settings.UnresolvedRegistries, registry.Host(c.Image))
}

// images returns the digests to run. A lookup that fails is no verdict: the nodes may reach what Rouse
// cannot, so the Pod gets the tag, and what the kubelet makes of that is the evidence.
func (r *Runtime) images(t *runtime.Template, settings *serving.Deployment) map[string]string {
	if t.Resolve == "" {
		return t.Images
	}
	found, _ := r.lookups.Once(t, func() (map[string]string, error) { return r.lookUp(t, settings), nil })
	images := maps.Clone(found)
	maps.Copy(images, t.Images)
	return images
}

func (r *Runtime) lookUp(t *runtime.Template, settings *serving.Deployment) map[string]string {
	ctx, cancel := context.WithTimeout(context.Background(), settings.ResolutionTimeout)
	defer cancel()
	images, logins := map[string]string{}, sync.OnceValue(func() registry.PullSecrets { return r.pullSecrets(ctx, t) })
	for _, c := range runtime.Containers(&t.Spec.PodSpec) {
		if t.Images[c.Name] != "" || !pinnable(c, settings) || registry.Pin(c.Image, c.Image) != "" {
			continue
		}
		digest, err := registry.Resolve(ctx, c.Image, logins())
		if images[c.Name] = digest; err != nil {
			// The error could quote a registry's reply to a login.
			r.Log.Info("cannot look up a tag; the first ready Pod's image is pinned", "revision", t.Revision, "image", c.Image)
		}
	}
	return images
}

// pullSecrets passes over what it cannot read, as the kubelet does.
func (r *Runtime) pullSecrets(ctx context.Context, t *runtime.Template) registry.PullSecrets {
	get := func(name string, object client.Object) bool {
		return r.Client.Get(ctx, client.ObjectKey{Namespace: t.Revision.Namespace, Name: name}, object) == nil
	}
	logins, references := registry.PullSecrets{}, t.Spec.ImagePullSecrets
	if account := (&corev1.ServiceAccount{}); len(references) == 0 && get(cmp.Or(t.Spec.ServiceAccountName, "default"), account) {
		references = account.ImagePullSecrets
	}
	for _, reference := range references {
		if secret := (&corev1.Secret{}); get(reference.Name, secret) {
			logins.Add(secret.Data[corev1.DockerConfigJsonKey], secret.Data[corev1.DockerConfigKey])
		}
	}
	return logins
}

// running returns the digests of the images that a Pod runs, where they could be pulled again.
func running(pod *corev1.Pod, t *runtime.Template, settings *serving.Deployment) map[string]string {
	candidates := map[string][]string{}
	for _, c := range runtime.Containers(&pod.Spec) {
		candidates[c.Name] = []string{c.Image}
	}
	for _, s := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		candidates[s.Name] = append(candidates[s.Name], s.ImageID)
	}
	images := map[string]string{}
	for _, c := range runtime.Containers(&t.Spec.PodSpec) {
		if !pinnable(c, settings) {
			candidates[c.Name] = []string{c.Image}
		}
		if digest := registry.Pin(c.Image, candidates[c.Name]...); digest != "" {
			images[c.Name] = digest
		}
	}
	return images
}
