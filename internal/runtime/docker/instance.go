package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/moby/moby/api/types/mount"
	corev1 "k8s.io/api/core/v1"

	"github.com/rouse-dev/rouse/internal/logstore"
	"github.com/rouse-dev/rouse/internal/probe"
	"github.com/rouse-dev/rouse/internal/runtime"
)

// briefGrace is for the containers that are left when one has ended by itself, or cannot start.
const briefGrace = 2 * time.Second

// instance is a sandbox and the containers in it. The end of any of them is its end.
type instance struct {
	engine   *engine
	template *runtime.Template
	name     string
	dir      string
	log      *logstore.Writer

	// These are set by start.
	images   map[string]string
	sandbox  *sandbox
	main     *task
	tasks    []*task
	releases []func()

	// running ends with the first of the three: a container's exit, a sidecar's failed probe, or Stop.
	running context.Context
	end     context.CancelCauseFunc
	grace   chan time.Duration
	done    chan struct{}
}

// ending is how an instance came to end. blamed is the container whose exit code and output tell of it.
type ending struct {
	cause  error
	blamed *task
}

func (e *ending) Error() string { return fmt.Sprint(e.cause) }

func newInstance(e *engine, t *runtime.Template, name string) *instance {
	_, id, _ := runtime.ParseInstanceName(name)
	in := &instance{
		engine: e, template: t, name: name, dir: e.runtime.path("instances", t.Revision.Namespace+"."+name),
		log: e.runtime.Logs.Writer(t.Revision, id), grace: make(chan time.Duration, 1), done: make(chan struct{}),
	}
	in.running, in.end = context.WithCancelCause(context.Background())
	return in
}

// start returns nil also if a container has ended meanwhile, which is then the instance's exit.
func (in *instance) start(ctx context.Context, progress func(string)) (err error) {
	spec := &in.template.Spec
	if in.images, err = in.engine.images(ctx, in.template, progress); err != nil {
		return err
	}
	// What the engine has begun is seen through, so that nothing is made unknown to this instance.
	steady, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	if in.sandbox, err = in.engine.sandbox(steady, portsOf(spec)); err != nil {
		return err
	}
	base := map[string]string{"ROUSE_GATEWAY": in.engine.runtime.names.gateway(in.engine.runtime.Private)}
	env := runtime.NewEnvironment(in.engine.runtime.Sources, in.template, in.name, in.sandbox.ip.String(), strconv.Itoa(int(spec.ServingPort())), base)
	volumes, err := in.makeVolumes(ctx, env)
	if err != nil {
		return err
	}
	hosts, err := in.hostsFile()
	if err != nil {
		return err
	}
	launch := func(c *corev1.Container) (*task, error) {
		return in.launch(ctx, c, env, volumes, hosts, progress)
	}
	for i := range spec.InitContainers {
		if err := in.initialize(ctx, &spec.InitContainers[i], launch, progress); err != nil || in.running.Err() != nil {
			return err
		}
	}
	var sidecars sync.WaitGroup
	for i := range spec.Containers {
		c := &spec.Containers[i]
		t, err := launch(c)
		if err != nil {
			return err
		}
		go func() { in.end(t.ending(c != in.template.Main())) }()
		if c == in.template.Main() {
			in.main = t
		} else {
			in.probeSidecar(c, t, &sidecars, progress)
		}
	}
	settled := make(chan struct{})
	go func() {
		sidecars.Wait()
		close(settled)
	}()
	select {
	case <-settled:
	case <-ctx.Done():
	}
	return ctx.Err()
}

func (in *instance) hostsFile() (mount.Mount, error) {
	if len(in.template.Spec.HostAliases) > 0 {
		if err := os.MkdirAll(in.dir, 0o700); err != nil {
			return mount.Mount{}, err
		}
	}
	path, release, err := in.engine.runtime.names.fileFor(filepath.Join(in.dir, "hosts"), in.template.Spec.HostAliases)
	in.releases = append(in.releases, release)
	return bind(path, "/etc/hosts", true), err
}

func (in *instance) initialize(ctx context.Context, c *corev1.Container, launch func(*corev1.Container) (*task, error), progress func(string)) error {
	t, err := launch(c)
	if err != nil {
		return err
	}
	defer time.AfterFunc(time.Second, func() { progress("its init container " + c.Name + " is running") }).Stop()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-t.done:
	}
	if t.code != 0 || t.lost != nil {
		in.end(t.ending(true))
	}
	// Its GPUs are free for the next.
	in.engine.runtime.gpus.give(t.gpus)
	t.gpus = nil
	return nil
}

// probeSidecar keeps the start waiting until a sidecar is ready, and ends the instance if it must be replaced.
func (in *instance) probeSidecar(c *corev1.Container, t *task, pending *sync.WaitGroup, progress func(string)) {
	if len(runtime.Probes(c)) == 0 {
		return
	}
	pending.Add(1)
	settle := sync.OnceFunc(pending.Done)
	go func() {
		defer settle()
		watch := probe.Watch{
			Instance: sidecar{in, t}, Container: c, Sidecar: true, Patience: in.engine.runtime.Settings().Deployment.ProgressDeadline,
			Crowd: func() int { return 0 }, Ready: settle,
			Unready: func(time.Duration) {
				in.end(&ending{fmt.Errorf("the readiness probe of its container %s failed", c.Name), t})
			},
			Waiting: func(why string) { progress(why + ", in its container " + c.Name) },
		}
		if err := watch.Run(in.running); err != nil {
			in.end(&ending{fmt.Errorf("in its container %s, %w", c.Name, err), t})
		}
	}()
}

// sidecar is the instance, as that container's probes see it.
type sidecar struct {
	*instance
	task *task
}

func (s sidecar) Exec(ctx context.Context, command []string) error { return s.task.exec(ctx, command) }

// supervise sees the instance to its end.
func (in *instance) supervise() {
	go func() {
		_, _ = in.engine.await(in.running, in.sandbox.id)
		in.end(&ending{cause: runtime.Lost("the container that held its network has ended")})
	}()
	go func() {
		<-in.running.Done()
		grace := briefGrace
		select {
		case grace = <-in.grace:
		default:
		}
		in.terminate(grace)
		in.remove()
		close(in.done)
	}()
}

func (in *instance) terminate(grace time.Duration) {
	ctx, cancel := context.WithTimeout(in.engine.alive, grace)
	defer cancel()
	var all sync.WaitGroup
	for _, t := range in.tasks {
		all.Go(func() { t.terminate(ctx) })
	}
	all.Wait()
}

// remove leaves nothing. If the engine is away, the next connection sweeps.
func (in *instance) remove() {
	in.end(&ending{})
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var err error
	for _, t := range slices.Backward(in.tasks) {
		err = errors.Join(err, t.remove(ctx))
	}
	if in.sandbox != nil {
		err = errors.Join(err, in.engine.removeContainer(ctx, in.sandbox.id))
	}
	for _, release := range in.releases {
		release()
	}
	in.log.Close()
	if err = errors.Join(err, in.engine.removeFolder(ctx, in.dir)); err != nil && in.engine.alive.Err() == nil {
		in.engine.runtime.Log.Warn("cannot remove all of an instance; the next start of Rouse does", "revision", in.template.Revision, "error", err)
	}
}

func (in *instance) ending() *ending {
	e, _ := errors.AsType[*ending](context.Cause(in.running))
	return e
}

func (in *instance) Address() string             { return in.AddressOf(in.template.Spec.ServingPort()) }
func (in *instance) AddressOf(port int32) string { return in.sandbox.addressOf(port) }
func (in *instance) Proxied() bool               { return in.sandbox.published != nil }
func (in *instance) Images() map[string]string   { return in.images }
func (in *instance) Done() <-chan struct{}       { return in.done }
func (in *instance) Ending() <-chan struct{}     { return in.running.Done() }
func (in *instance) Cause() error                { return in.ending().cause }

func (in *instance) Exec(ctx context.Context, command []string) error {
	if in.main == nil {
		return errors.New("the program has not been started")
	}
	return in.main.exec(ctx, command)
}

func (in *instance) Stop(grace time.Duration) {
	if in.running.Err() == nil {
		in.grace <- grace
		in.end(&ending{})
	}
}

// blamed is the container to ask for an exit code and last lines.
func (in *instance) blamed() *task {
	if e := in.ending(); e != nil && e.blamed != nil {
		return e.blamed
	}
	return cmp.Or(in.main, &task{})
}

func (in *instance) ExitCode() int     { return in.blamed().code }
func (in *instance) LastLines() string { return in.blamed().output.Excerpt() }
