package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"
	corev1 "k8s.io/api/core/v1"

	"github.com/rouse-dev/rouse/api/serving"
	v1 "github.com/rouse-dev/rouse/api/serving/v1"
	"github.com/rouse-dev/rouse/internal/runtime"
)

// task is one of an instance's containers.
type task struct {
	engine   *engine
	id, name string
	gpus     []int
	output   runtime.Output

	// done is nil until it has been started. The rest may be read once that is closed.
	done chan struct{}
	code int
	oom  bool
	lost error
}

// launch makes a container and starts it. The instance removes it, even after an error.
func (in *instance) launch(ctx context.Context, c *corev1.Container, shared *runtime.Environment, volumes map[string]string, hosts mount.Mount, progress func(string)) (*task, error) {
	e, t := in.engine, &task{engine: in.engine, name: c.Name}
	env, err := shared.For(ctx, c)
	if err != nil || ctx.Err() != nil {
		return nil, errors.Join(err, ctx.Err())
	}
	mounts, err := in.mounts(c, volumes, env)
	if err != nil {
		return nil, err
	}
	gpus := c.Resources.Limits[v1.GPU]
	t.gpus, t.output.Environment, in.tasks = e.runtime.gpus.take(int(gpus.Value())), env, append(in.tasks, t)
	if len(t.gpus) < int(gpus.Value()) {
		return nil, errors.New("there are not enough free GPUs")
	}
	config, host := translate(&in.template.Spec.PodSpec, c, env, t.gpus)
	config.Image, config.Labels = in.images[c.Name], e.labels()
	config.Labels[serving.RevisionLabel], config.Labels["rouse.dev/namespace"] = in.template.Revision.Name, in.template.Revision.Namespace
	host.NetworkMode, host.Mounts = container.NetworkMode("container:"+in.sandbox.id), mounts
	host.Mounts = append(host.Mounts, hosts)

	options := client.ContainerCreateOptions{Name: strings.Join([]string{e.name(), in.template.Revision.Namespace, in.name, c.Name}, "_"), Config: config, HostConfig: host}
	nonRoot := mustNotBeRoot(&in.template.Spec.PodSpec, c)
	if err = t.create(ctx, options, nonRoot); errdefs.IsNotFound(err) && t.imageIsGone(ctx, config.Image) {
		if err = e.pull(ctx, in.template, config.Image, progress); err == nil {
			err = t.create(ctx, options, nonRoot)
		}
	}
	if err == nil {
		prefix := ""
		if c != in.template.Main() {
			prefix = "[" + c.Name + "] "
		}
		err = t.start(ctx, func(line []byte) { in.log.Line(append([]byte(prefix), line...)) })
	}
	return t, t.explain(err)
}

func (t *task) imageIsGone(ctx context.Context, image string) bool {
	_, err := t.engine.ImageInspect(ctx, image)
	return errdefs.IsNotFound(err)
}

// create and start see their requests through, so that nothing is made unknown to the instance.
func (t *task) create(ctx context.Context, options client.ContainerCreateOptions, nonRoot bool) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	if config := options.Config; nonRoot || strings.HasPrefix(config.User, ":") {
		image, err := t.engine.ImageInspect(ctx, config.Image)
		if err == nil && image.Config != nil {
			err = settleUser(config, image.Config.User, nonRoot)
		} else if err == nil {
			err = settleUser(config, "", nonRoot)
		}
		if err != nil {
			return err
		}
	}
	made, err := t.engine.ContainerCreate(ctx, options)
	t.id = made.ID
	// These say that a limit is not in force.
	for _, warning := range made.Warnings {
		t.engine.runtime.Log.Warn("the engine warns of the container "+options.Name, "because", warning)
	}
	return err
}

func (t *task) start(ctx context.Context, keep func(line []byte)) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	attached, err := t.engine.ContainerAttach(ctx, t.id, client.ContainerAttachOptions{Stream: true, Stdout: true, Stderr: true})
	// A daemon that is shutting down takes no new connection, but would start a container over an old one.
	if _, unreachable := errors.AsType[*net.OpError](err); unreachable {
		return err
	}
	// Podman refuses to attach to what cannot start, and says why only when it is asked to start it.
	if _, cause := t.engine.ContainerStart(ctx, t.id, client.ContainerStartOptions{}); err != nil {
		return cmp.Or(cause, err)
	} else if cause != nil {
		attached.Close()
		return cause
	}
	lines, streams := io.Pipe()
	go func() {
		_, _ = stdcopy.StdCopy(streams, streams, attached.Reader) // the wait tells of an engine that has gone
		streams.Close()
	}()
	copied := make(chan struct{})
	go func() {
		defer close(copied)
		t.output.Copy(lines, keep)
	}()
	t.done = make(chan struct{})
	go func() {
		defer close(t.done)
		t.await()
		select {
		case <-copied:
		case <-t.engine.alive.Done(): // it may run on, and must get no more requests
		case <-time.After(time.Second):
		}
		attached.Close()
		<-copied
	}()
	return nil
}

func (t *task) await() {
	var err error
	if t.code, err = t.engine.await(t.engine.alive, t.id); err != nil {
		t.lost = runtime.Lost("the container engine went away")
	} else if t.code != 0 {
		found, err := t.engine.ContainerInspect(t.engine.alive, t.id, client.ContainerInspectOptions{})
		t.oom = err == nil && found.Container.State.OOMKilled
	}
}

// explain leaves out the command as it was expanded, and any other secret that the engine may quote.
func (t *task) explain(err error) error {
	if _, ours := errors.AsType[*runtime.Impossible](err); err == nil || ours {
		return err
	}
	text := strings.TrimPrefix(err.Error(), "Error response from daemon: ")
	if strings.Contains(text, `exec: "`) || strings.Contains(text, "executable file") || strings.Contains(strings.ToLower(text), "no command") {
		return runtime.Missing("the command of its container %s does not exist in the image, or cannot be run", t.name)
	}
	return fmt.Errorf("its container %s cannot start: %s", t.name, t.output.Environment.Excerpt([]string{text}))
}

// ending waits for the container's exit. named says that its name matters, as it is not the one that serves.
func (t *task) ending(named bool) *ending {
	<-t.done
	e := &ending{cause: t.lost, blamed: t}
	if t.oom {
		e.cause = runtime.OutOfMemory(t.name)
	} else if named && t.lost == nil {
		e.cause = fmt.Errorf("its container %s exited with code %d", t.name, t.code)
	}
	return e
}

func (t *task) terminate(ctx context.Context) {
	// If it cannot be signalled, it has ended.
	if _, err := t.engine.ContainerKill(ctx, t.id, client.ContainerKillOptions{Signal: "SIGTERM"}); err == nil {
		select {
		case <-t.done:
		case <-ctx.Done():
		}
	}
}

func (t *task) remove(ctx context.Context) (err error) {
	if t.id != "" {
		err = t.engine.removeContainer(ctx, t.id)
	}
	if t.done != nil {
		select {
		case <-t.done:
		case <-ctx.Done():
		}
	}
	t.engine.runtime.gpus.give(t.gpus)
	return err
}

func (t *task) exec(ctx context.Context, command []string) error {
	made, err := t.engine.ExecCreate(ctx, t.id, client.ExecCreateOptions{Cmd: t.output.Environment.ExpandAll(command), AttachStdout: true, AttachStderr: true})
	if err != nil {
		return errors.New("the engine would not run the command")
	}
	attached, err := t.engine.ExecAttach(ctx, made.ID, client.ExecAttachOptions{})
	if err != nil {
		return fmt.Errorf("%q cannot be run", command[0])
	}
	defer context.AfterFunc(ctx, attached.Close)()
	_, _ = io.Copy(io.Discard, attached.Reader) // the inspection fails too, if this has
	attached.Close()
	for {
		switch found, err := t.engine.ExecInspect(ctx, made.ID, client.ExecInspectOptions{}); {
		case err != nil:
			return errors.New("the engine did not say how the command ended")
		case found.Running:
			time.Sleep(5 * time.Millisecond)
		case found.ExitCode != 0:
			return fmt.Errorf("%q exited with code %d", command[0], found.ExitCode)
		default:
			return nil
		}
	}
}
