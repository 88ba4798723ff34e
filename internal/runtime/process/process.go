// Package process runs instances as processes of the host.
package process

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/rouse-dev/rouse/internal/logstore"
	"github.com/rouse-dev/rouse/internal/runtime"
)

// inherited are the only variables of Rouse's own that an instance gets; the rest may hold credentials.
var inherited = []string{"PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "TZ", "TMPDIR"}

// Options configure a Runtime.
type Options struct {
	Sources runtime.Sources
	Logs    *logstore.Store
	// WorkingDir is for containers that name none.
	WorkingDir string
	// Env is given to every instance.
	Env map[string]string
}

// Runtime starts processes, none of which outlives this one.
type Runtime struct {
	options Options
	reaper  *reaper
}

// New starts the reaper.
func New(o Options) (*Runtime, error) {
	if err := os.MkdirAll(o.WorkingDir, 0o700); err != nil {
		return nil, err
	}
	env := map[string]string{}
	for _, name := range inherited {
		if value, set := os.LookupEnv(name); set {
			env[name] = value
		}
	}
	maps.Copy(env, o.Env)
	o.Env = env
	r := &Runtime{options: o, reaper: &reaper{groups: map[int]bool{}}}
	return r, r.reaper.start()
}

// Close kills whatever is still running.
func (r *Runtime) Close() { r.reaper.close() }

// Start implements runtime.Runtime.
func (r *Runtime) Start(ctx context.Context, t *runtime.Template, name string, _ func(string)) (runtime.Instance, error) {
	port, err := reservePort()
	if err != nil {
		return nil, err
	}
	started, err := r.start(ctx, t, name, port)
	if err != nil {
		port.release()
		return nil, err
	}
	return started, nil
}

func (r *Runtime) start(ctx context.Context, t *runtime.Template, name string, port *reservation) (*instance, error) {
	container := t.Main()
	env, err := runtime.NewEnvironment(r.options.Sources, t, name, "127.0.0.1", strconv.Itoa(port.number), r.options.Env).For(ctx, container)
	if err != nil {
		return nil, err
	}
	in := &instance{reaper: r.reaper, env: env, dir: container.WorkingDir, port: port, done: make(chan struct{})}
	if in.output.Environment = env; in.dir == "" {
		in.dir = r.options.WorkingDir
	}
	if info, err := os.Stat(in.dir); errors.Is(err, fs.ErrNotExist) || err == nil && !info.IsDir() {
		return nil, runtime.Missing("the workingDir %s is not a folder that exists", in.dir)
	}
	cmd, err := in.command(slices.Concat(container.Command, container.Args))
	if err != nil {
		return nil, err
	}
	output, input, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer input.Close()
	cmd.Stdout, cmd.Stderr = input, input
	if err := in.launch(cmd); err != nil {
		output.Close()
		return nil, startError(container.Command[0], err)
	}
	in.group = cmd.Process.Pid
	_, id, _ := runtime.ParseInstanceName(name)
	go in.supervise(cmd, output, r.options.Logs.Writer(t.Revision, id))
	return in, nil
}

// startError names the command as it was written: expanded, it could hold a secret.
func startError(command string, err error) error {
	var errno syscall.Errno
	if !errors.As(err, &errno) {
		return err
	}
	switch errno {
	case syscall.ENOENT, syscall.ENOTDIR:
		return runtime.Missing("the command %q does not exist, or the interpreter that it names does not", command)
	case syscall.EACCES, syscall.ENOEXEC:
		return runtime.Missing("the command %q is not a program that can be run (%v); check its mode, and a script's #! line", command, errno)
	default:
		return fmt.Errorf("cannot start %q: %w", command, errno)
	}
}

// lookPath finds a program as the instance's shell would: by its own PATH and folder, not Rouse's.
func lookPath(name, dir, searchPath string) (string, bool) {
	inDir := func(path string) string {
		if filepath.IsAbs(path) {
			return path
		}
		return filepath.Join(dir, path)
	}
	if strings.Contains(name, "/") {
		return inDir(name), true
	}
	for _, folder := range filepath.SplitList(searchPath) {
		if path, err := exec.LookPath(inDir(filepath.Join(folder, name))); err == nil {
			return path, true
		}
	}
	return "", false
}
