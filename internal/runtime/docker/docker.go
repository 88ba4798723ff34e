// Package docker runs instances as containers, through the Docker Engine API, which Podman serves too.
//
// As in a Pod, an instance's containers join the network of a sandbox that does nothing else.
// Making that network is half of a start, so a sandbox is kept ready.
package docker

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/rouse-dev/rouse/api/serving"
	"github.com/rouse-dev/rouse/internal/logstore"
	"github.com/rouse-dev/rouse/internal/runtime"
)

// Options configure a Runtime.
type Options struct {
	Sources  runtime.Sources
	Logs     *logstore.Store
	Log      *slog.Logger
	Settings func() *serving.Settings
	// Dir holds what lasts only as long as containers do, and Volumes the folders of claims.
	Dir, Volumes string
	// Private is the private listener's address, and Hosts returns the cluster-local names.
	Private string
	Hosts   func() []string
	// Publish has ports published on loopback even where containers' own addresses can be reached.
	Publish bool
	// RelayImage has a rouse binary as its entry point. It is for engines that cannot run this one.
	RelayImage string
	// GPUs is how many the machine has.
	GPUs int
	// Connected is told the engine's memory in bytes.
	Connected func(memory int64)
}

// Runtime connects to the engine when it is first needed, and again whenever that has gone away.
type Runtime struct {
	Options
	gpus    gpus
	names   names
	lookups runtime.Lookups

	mu      sync.Mutex
	engine  *engine
	wasSeen bool // there has been an engine, so its absence may pass
	closed  bool
}

// New touches no engine, unless the data folder has used one before: then it removes what was left there.
func New(o Options) *Runtime {
	r := &Runtime{Options: o, gpus: gpus{taken: make([]bool, o.GPUs)}}
	r.names = names{hosts: o.Hosts, files: map[string]string{}}
	if _, err := os.Stat(r.path("id")); err == nil {
		r.wasSeen = true
		go r.connect(context.Background()) //nolint:errcheck // the first start tells of it
	}
	return r
}

func (r *Runtime) path(names ...string) string { return filepath.Join(r.Dir, filepath.Join(names...)) }

// identity marks this data folder's containers. A copy of the folder has another, since it has another path.
func (r *Runtime) identity() (string, error) {
	id, err := os.ReadFile(r.path("id"))
	if errors.Is(err, fs.ErrNotExist) {
		id = []byte(rand.Text())
		err = errors.Join(os.MkdirAll(r.Dir, 0o700), os.WriteFile(r.path("id"), id, 0o600))
	}
	if err != nil {
		return "", err
	}
	dir, err := filepath.EvalSymlinks(r.Dir)
	return fmt.Sprintf("%.6x", sha256.Sum256(append(id, dir...))), err
}

// patience bounds each piece of work for the engine, apart from pulls and init containers.
const patience = time.Minute

func (r *Runtime) connect(ctx context.Context) (*engine, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return nil, errors.New("the server is stopping")
	}
	if r.engine != nil && r.engine.alive.Err() == nil {
		return r.engine, nil
	} else if r.engine != nil {
		r.engine.close()
		r.engine = nil
	}
	socket, err := discover(os.Getenv, "/")
	if _, absent := os.Stat(socket); err == nil && errors.Is(absent, fs.ErrNotExist) {
		err = unavailable("there is no engine at %s; start it, %s", socket, install)
	}
	if err != nil && r.wasSeen {
		return nil, errors.New(err.Error()) // no longer an Impossible
	} else if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	if r.engine, err = open(ctx, r, socket); err != nil {
		return nil, fmt.Errorf("the container engine cannot be used: %w", err)
	}
	r.wasSeen = true
	return r.engine, nil
}

// current returns the engine if there is a connection, and waits for one that is being made.
func (r *Runtime) current() *engine {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.engine
}

// Start implements runtime.Runtime.
func (r *Runtime) Start(ctx context.Context, t *runtime.Template, name string, progress func(string)) (runtime.Instance, error) {
	e, err := r.connect(ctx)
	if err != nil {
		return nil, err
	}
	in := newInstance(e, t, name)
	err = in.start(ctx, progress)
	if forCallerToStop := errors.Is(ctx.Err(), context.Canceled) && len(in.tasks) > 0; err != nil && !forCallerToStop {
		in.terminate(briefGrace)
		in.remove()
		return nil, err
	}
	in.supervise()
	return in, nil
}

// HostsChanged brings the names that containers know up to date.
func (r *Runtime) HostsChanged() {
	if err := r.names.refresh(); err != nil {
		r.Log.Error("cannot tell containers of a new host name", "error", err)
	}
}

// Forget lets go of the images that were kept for a revision.
func (r *Runtime) Forget(revision types.NamespacedName) {
	go func() {
		if e := r.current(); e != nil {
			e.untag(revision)
		}
	}()
}

// Close removes all that is left. Every instance must have ended.
func (r *Runtime) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed = true; r.engine != nil {
		r.engine.close()
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		if err := r.engine.sweep(ctx); err != nil {
			r.Log.Warn("cannot remove the containers that are left; the next start does", "error", err)
		}
		_ = r.engine.Close()
	}
}

// gpus gives each container devices of its own. The fleet sees to it that there are enough.
type gpus struct {
	mu    sync.Mutex
	taken []bool
}

func (g *gpus) take(n int) (devices []int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for i, taken := range g.taken {
		if !taken && len(devices) < n {
			g.taken[i], devices = true, append(devices, i)
		}
	}
	return devices
}

func (g *gpus) give(devices []int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, i := range devices {
		g.taken[i] = false
	}
}
