package docker

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/moby/moby/client"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rouse-dev/rouse/internal/registry"
	"github.com/rouse-dev/rouse/internal/runtime"
)

// keptAs is the repository of the tags that keep a revision's images, when their own tags move on, from being pruned.
func (e *engine) keptAs(revision types.NamespacedName) string {
	return "localhost/rouse/" + e.id + "/" + revision.Namespace + "/" + revision.Name
}

func (e *engine) untag(revision types.NamespacedName) {
	ctx, cancel := context.WithTimeout(e.alive, patience)
	defer cancel()
	// A tag that stays costs only the room of its image.
	images, _ := e.ImageList(ctx, client.ImageListOptions{Filters: client.Filters{}.Add("reference", e.keptAs(revision))})
	for _, image := range images.Items {
		for _, tag := range image.RepoTags {
			if strings.HasPrefix(tag, e.keptAs(revision)+":") {
				_, _ = e.ImageRemove(ctx, tag, client.ImageRemoveOptions{Force: true})
			}
		}
	}
}

// images returns, by container, a name that always means the same image: its digest or, if no registry has it, its id.
// Once a revision is pinned this asks nothing, not even of the engine.
func (e *engine) images(ctx context.Context, t *runtime.Template, progress func(string)) (map[string]string, error) {
	containers := runtime.Containers(&t.Spec.PodSpec)
	if len(t.Images) == len(containers) {
		return t.Images, nil
	}
	return e.runtime.lookups.Once(t, func() (map[string]string, error) {
		images := map[string]string{}
		for _, c := range containers {
			found, err := e.obtain(ctx, t, c, progress)
			if err == nil {
				_, err = e.ImageTag(ctx, client.ImageTagOptions{Source: found.ID, Target: e.keptAs(t.Revision) + ":" + c.Name})
			}
			if err != nil {
				return nil, err
			}
			images[c.Name] = cmp.Or(registry.Pin(c.Image, append([]string{c.Image}, found.RepoDigests...)...), found.ID)
		}
		return images, nil
	})
}

// obtain applies the pull policy. With none given, a tag that came from a registry is looked up again, as in Knative,
// and the copy that is here will do if that fails.
func (e *engine) obtain(ctx context.Context, t *runtime.Template, c *corev1.Container, progress func(string)) (client.ImageInspectResult, error) {
	found, err := e.ImageInspect(ctx, c.Image)
	present := err == nil
	switch refresh := present && c.ImagePullPolicy == "" && !strings.Contains(c.Image, "sha256:") && registry.Pin(c.Image, found.RepoDigests...) != "" &&
		!slices.Contains(e.runtime.Settings().Deployment.UnresolvedRegistries, registry.Host(c.Image)); {
	case errdefs.IsInvalidArgument(err):
		return found, runtime.Missing("%q is not the name of an image", c.Image)
	case !present && !errdefs.IsNotFound(err):
		return found, err
	case !present && c.ImagePullPolicy == corev1.PullNever:
		return found, runtime.Missing("the image %s is not on this machine, and its imagePullPolicy is Never", c.Image)
	case present && c.ImagePullPolicy != corev1.PullAlways && !refresh:
		return found, nil
	default:
		if err := e.pull(ctx, t, c.Image, progress); err != nil && (!refresh || ctx.Err() != nil) {
			return found, err
		}
	}
	return e.ImageInspect(ctx, c.Image)
}

func (e *engine) pull(ctx context.Context, t *runtime.Template, image string, progress func(string)) error {
	reference, err := name.ParseReference(image)
	if err != nil || strings.HasPrefix(image, "sha256:") {
		return runtime.Missing("the image %s is not on this machine, and its name leads to no registry", image)
	}
	login, err := e.login(ctx, t, reference)
	if err != nil {
		return err
	}
	err = e.follow(ctx, image, login, progress)
	switch text := fmt.Sprint(err); {
	case err == nil:
		return nil
	// A refusal may hide an image that exists.
	case !strings.Contains(text, "denied") && (strings.Contains(text, "manifest unknown") || strings.Contains(text, "name unknown") || errdefs.IsNotFound(err) && strings.Contains(text, "not found")):
		return runtime.Missing("the image %s does not exist", image)
	default:
		return fmt.Errorf("the image %s cannot be pulled: %s", image, strings.TrimPrefix(text, "Error response from daemon: "))
	}
}

// follow tells of a pull's progress once a second.
func (e *engine) follow(ctx context.Context, image, login string, progress func(string)) error {
	// A pull that fails at once must not hide the reason why the last one did.
	slow := time.AfterFunc(time.Second, func() { progress("pulling the image " + image) })
	defer slow.Stop()
	response, err := e.ImagePull(ctx, image, client.ImagePullOptions{RegistryAuth: login})
	if err != nil {
		return err
	}
	defer response.Close()
	have, sizes, told := map[string]int64{}, map[string]int64{}, time.Now()
	for message, err := range response.JSONMessages(ctx) {
		if err != nil {
			return err
		} else if message.Error != nil {
			return errors.New(message.Error.Message)
		}
		if p := message.Progress; p != nil && message.Status == "Downloading" {
			have[message.ID], sizes[message.ID] = p.Current, p.Total
		} else if message.Status == "Download complete" {
			have[message.ID] = sizes[message.ID]
		}
		if time.Since(told) >= time.Second && megabytes(sizes) > 0 {
			slow.Stop()
			told = time.Now()
			progress(fmt.Sprintf("pulling the image %s: %.0f of %.0f MB", image, megabytes(have), megabytes(sizes)))
		}
	}
	return ctx.Err()
}

func megabytes(layers map[string]int64) (sum float64) {
	for _, size := range layers {
		sum += float64(size) / 1e6
	}
	return sum
}

// login prefers the revision's imagePullSecrets to those of the user who runs Rouse.
func (e *engine) login(ctx context.Context, t *runtime.Template, image name.Reference) (string, error) {
	secrets := registry.PullSecrets{}
	for _, reference := range t.Spec.ImagePullSecrets {
		data, err := e.runtime.Sources.Secret(ctx, types.NamespacedName{Namespace: t.Revision.Namespace, Name: reference.Name})
		if err != nil {
			return "", err
		}
		secrets.Add([]byte(data[corev1.DockerConfigJsonKey]), []byte(data[corev1.DockerConfigKey]))
	}
	found, err := authn.Resolve(ctx, authn.NewMultiKeychain(secrets, authn.DefaultKeychain), image.Context())
	if err != nil {
		// A credential helper's error could quote what it holds.
		return "", fmt.Errorf("the login for %s cannot be read; try docker login", image.Context().RegistryStr())
	}
	login, err := authn.Authorization(ctx, found)
	if err != nil || found == authn.Anonymous {
		return "", err
	}
	text, err := json.Marshal(login)
	return base64.URLEncoding.EncodeToString(text), err
}
