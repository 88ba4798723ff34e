package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/rouse-dev/rouse/api/serving"
	"github.com/rouse-dev/rouse/internal/apiserver"
	"github.com/rouse-dev/rouse/internal/controller"
	"github.com/rouse-dev/rouse/internal/controller/deployment"
	"github.com/rouse-dev/rouse/internal/controller/garbage"
	"github.com/rouse-dev/rouse/internal/controller/namespace"
	"github.com/rouse-dev/rouse/internal/controller/pod"
	"github.com/rouse-dev/rouse/internal/controller/route"
	"github.com/rouse-dev/rouse/internal/controller/scaledobject"
	"github.com/rouse-dev/rouse/internal/controller/token"
	"github.com/rouse-dev/rouse/internal/datadir"
	"github.com/rouse-dev/rouse/internal/logstore"
	"github.com/rouse-dev/rouse/internal/pool"
	"github.com/rouse-dev/rouse/internal/record"
	"github.com/rouse-dev/rouse/internal/runtime"
	"github.com/rouse-dev/rouse/internal/runtime/docker"
	"github.com/rouse-dev/rouse/internal/runtime/process"
)

// MachineOptions configure rouse up.
type MachineOptions struct {
	Options
	DataDir, APIListen string
	// Room has 0 for memory if that is to be the container engine's.
	Room pool.Room
	// PublishPorts and RelayImage are those of docker.Options.
	PublishPorts bool
	RelayImage   string
}

// Machine is Rouse on one machine.
type Machine struct {
	*Server
	// Kubeconfig is the path of the file that clients connect with, and API the URL in it.
	Kubeconfig, API string

	options MachineOptions
	dir     *datadir.Dir // locked until the process ends
}

// Up starts Rouse on this machine, and returns once it serves all that is stored. ctx bounds only the start.
func Up(ctx context.Context, o MachineOptions) (*Machine, error) {
	dir, err := datadir.Open(o.DataDir)
	if err != nil {
		return nil, err
	}
	m := &Machine{Server: newServer(o.Options), options: o, dir: dir}
	return m, m.started(m.start(ctx))
}

// Restart stops Rouse and starts it again. It keeps the data folder and the ports, so new connections wait meanwhile.
// The result is another Machine, so that no goroutine which lingers from this one can reach it.
func (m *Machine) Restart(ctx context.Context) (next *Machine, err error) {
	next = &Machine{Server: newServer(m.options.Options), options: m.options, dir: m.dir}
	next.inherited, err = m.bequeath()
	if err := errors.Join(err, m.Stop()); err != nil {
		return nil, err
	}
	return next, next.started(next.start(ctx))
}

// Rest puts an idle revision to sleep now. It returns when that is done, or it is clear that something keeps it awake.
func (m *Machine) Rest(ctx context.Context, revision types.NamespacedName) {
	_ = wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, 2*time.Second, true, func(context.Context) (bool, error) {
		return m.control.fleet.Rest(revision), nil
	})
}

func (m *Machine) start(ctx context.Context) error {
	o, dir := &m.options, m.dir
	l, err := m.listenForRequests()
	if err != nil {
		return err
	}
	apiListener, err := m.listen("--api-listen", o.APIListen)
	if err == nil {
		err = m.serveAdmin()
	}
	if err != nil {
		return err
	}
	limits := serving.DefaultSettings().Limits
	logs, err := logstore.Open(dir.Path("logs"), limits.LogBytesRevision, limits.LogBytes, o.Log)
	if err != nil {
		return err
	}
	// A write that comes before the controllers waits for them, so that no rollout passes unseen.
	controlled := make(chan struct{})
	gate := func(ctx context.Context, object, old *unstructured.Unstructured, dryRun bool) serving.Findings {
		select {
		case <-controlled:
			return m.control.gate(ctx, object, old, dryRun)
		case <-ctx.Done():
			return serving.Findings{{Path: "metadata.name", Message: "cannot be judged while Rouse is starting; try again"}}
		}
	}
	api, err := apiserver.Start(ctx, apiserver.Options{Dir: dir, Listener: apiListener, Logs: logs, Gate: gate, Log: o.Log, Prefix: APIPrefix, Handler: m.apiHandler()})
	if err != nil {
		return err
	}
	m.Kubeconfig, m.API, m.cleanups = api.Kubeconfig, url("https", apiListener), append(m.cleanups, api.Stop)
	go func() {
		<-api.Done()
		m.fail("the API server", nil)
	}()
	if err := m.assemble(api, o, dir, logs, l); err != nil {
		return fmt.Errorf("setting up the controllers: %w", err)
	}
	if err := m.runControl(ctx); err != nil {
		return err
	}
	close(controlled)
	m.serveGateway(m.newGateway(), l)
	return m.show(m.control.scaling.Load().Poller, func(_ context.Context, q record.Query) (record.Answer, error) { return m.control.records(q), nil })
}

func (m *Machine) assemble(api *apiserver.Server, o *MachineOptions, dir *datadir.Dir, logs *logstore.Store, l listeners) error {
	c, err := m.newControl(api.Loopback, cache.Options{}, false)
	for _, kind := range controller.Kinds() {
		if err == nil {
			err = index(context.Background(), c.manager, kind.Object)
		}
	}
	if err != nil {
		return err
	}
	processes, err := process.New(process.Options{
		Sources: sources{c.manager.Shell.Cache}, Logs: logs, WorkingDir: dir.Path("work"), Env: map[string]string{"ROUSE_GATEWAY": m.Private},
	})
	if err != nil {
		return err
	}
	m.onStop(processes.Close)

	m.control, c.manager.Shell.Current = c, api.Current
	both, room := &runtimes{processes: processes}, o.Room
	room[pool.Memory] = cmp.Or(room[pool.Memory], pool.Unbounded[pool.Memory])
	c.setFleet(pool.Options{Runtime: both, Room: room})
	containers := docker.New(docker.Options{
		Sources: sources{c.manager.Shell.Cache}, Logs: logs, Log: o.Log, Settings: c.settings.Current,
		Dir: dir.Path("containers"), Volumes: dir.Path("volumes"), Private: strings.TrimPrefix(m.Private, "http://"), Hosts: c.edge.Table.PrivateHosts,
		Publish: o.PublishPorts, RelayImage: o.RelayImage, GPUs: int(o.Room[pool.GPUs]),
		Connected: func(memory int64) { c.fleet.SetRoom(pool.Memory, cmp.Or(o.Room[pool.Memory], memory)) },
	})
	m.onStop(containers.Close)
	both.containers, c.edge.Changed = containers, containers.HostsChanged
	c.edge.Domain, c.edge.HTTPPort, c.edge.HTTPSPort = o.Domain, port(l.public), port(l.tls)
	c.manager.Leads = func() bool { return true }
	c.revisions.Runs = func(context.Context, controller.Key) bool { return true }
	c.routes.Pools = route.Local{Fleet: c.fleet}
	c.revisions.Deleted = func(key controller.Key) {
		logs.Remove(key)
		containers.Forget(key)
		c.metrics.Forget(key)
	}
	c.limitsChanged = func(next serving.Limits) { logs.SetLimits(next.LogBytesRevision, next.LogBytes) }
	c.pods = &pod.Controller{Fleet: c.fleet}
	c.deployments = &deployment.Controller{Fleet: c.fleet, Settings: c.settings.Current, Deleted: c.revisions.Deleted}
	objects := &scaledobject.Controller{Poller: m.newPoller(sources{c.manager.Shell.Cache}), Trial: c.deployments.Trial, Runs: c.revisions.Runs, Serving: true}
	c.scaling.Store(objects)
	return errors.Join(c.settings.Register(c.manager), c.registerServing(), c.registerScaling(objects, c.manager.Leads),
		c.deployments.Register(c.manager), c.pods.Register(c.manager),
		token.Register(c.manager), garbage.Register(c.manager), namespace.Register(c.manager, apiserver.NamespaceFinalizer))
}

// runtimes gives each revision to the one that its spec names.
type runtimes struct{ processes, containers runtime.Runtime }

func (r *runtimes) Start(ctx context.Context, t *runtime.Template, name string, progress func(string)) (runtime.Instance, error) {
	if t.Spec.IsProcess() {
		return r.processes.Start(ctx, t, name, progress)
	}
	return r.containers.Start(ctx, t, name, progress)
}
