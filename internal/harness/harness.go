// Package harness runs the real rouse binary for tests and benchmarks.
package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	controllerlog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/rouse-dev/rouse/internal/controller"
)

// Patience bounds every wait. It is far more than any should take, even on a busy machine.
var Patience = 90 * time.Second

// The programs, once Main has built them.
var (
	Rouse string
	App   string
)

// Main builds rouse, unless $ROUSE_BINARY names it, and the app in appPackage. Then it runs the tests.
func Main(m *testing.M, appPackage string) {
	controllerlog.SetLogger(klog.NewKlogr())
	dir, err := os.MkdirTemp("", "rouse-test-")
	if err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	build := func(name, pkg string) string {
		path := filepath.Join(dir, name)
		cmd := exec.Command("go", "build", "-o", path, "github.com/rouse-dev/rouse/"+pkg)
		if HaveCluster() || EngineScript != "" && name == "app" {
			cmd.Env = append(os.Environ(), "CGO_ENABLED=0") // an image has no C library
		}
		if output, err := cmd.CombinedOutput(); err != nil {
			panic(fmt.Sprintf("building %s: %v\n%s", pkg, err, output))
		}
		return path
	}
	if Rouse = os.Getenv("ROUSE_BINARY"); Rouse == "" {
		Rouse = build("rouse", "cmd/rouse")
	}
	App = build("app", appPackage)
	m.Run()
}

// Eventually fails the test unless the condition comes to hold.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	// Most conditions ask the API server, which costs it milliseconds. So a pause is a part of the wait so far,
	// and in a benchmark, which may be timing the wait, a small one.
	parts := int64(4)
	if _, measuring := t.(*testing.B); measuring {
		parts = 40
	}
	for began := time.Now(); !holds(); time.Sleep(min(time.Millisecond+time.Since(began)/time.Duration(parts), 300*time.Millisecond)) {
		if time.Since(began) > Patience {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}

// Server is a running rouse up, or Rouse on a cluster.
type Server struct {
	T   testing.TB
	Dir string
	// Env is added to the server's variables.
	Env []string
	// Images is nil if the app runs as a process.
	Images *Images
	// Namespace stands in for "default" in the objects of a test.
	Namespace string
	// Doors, if there are any, take requests in turn in place of Gateway.
	Doors []string
	// URLs of its listeners.
	Gateway, GatewayTLS, Private, API, Admin string
	Config                                   *rest.Config
	Client                                   client.WithWatch
	Output                                   *Output

	kubeconfig string
	turn       atomic.Int64
	flags      []string
	cmd        *exec.Cmd
	ended      chan struct{}
}

// FreePorts are the flags that keep a server out of any other's way.
var FreePorts = []string{"--listen=127.0.0.1:0", "--api-listen=127.0.0.1:0", "--admin-listen=127.0.0.1:0"}

// Up starts a server on a new data folder, and stops it when the test ends.
func Up(t testing.TB, flags ...string) *Server {
	t.Helper()
	s := newServer(t, flags)
	s.Start()
	return s
}

func newServer(t testing.TB, flags []string) *Server {
	s := &Server{T: t, Dir: filepath.Join(t.TempDir(), "data"), Namespace: "default", flags: flags}
	if _, measuring := t.(*testing.B); !measuring {
		seed(t, s.Dir)
	}
	t.Cleanup(func() {
		if s.Images != nil {
			s.Signal(syscall.SIGTERM) // containers would outlast a kill
		} else {
			s.Signal(syscall.SIGKILL)
		}
		s.Wait()
		output := s.Output.String()
		if strings.Contains(output, "DATA RACE") || strings.Contains(output, "panic") {
			t.Error("the server went wrong")
		}
		if t.Failed() {
			t.Logf("the server last printed:\n%s", output[max(0, len(output)-8000):])
		}
	})
	return s
}

var banner = regexp.MustCompile(`gateway +(\S+) ?(\S*)\n +private +(\S+)\n +API +(\S+)\n +admin +(\S+)\n.*\n +export KUBECONFIG=`)

// Start starts the server again, once it has ended.
func (s *Server) Start() {
	s.T.Helper()
	s.Output, s.ended, s.kubeconfig = &Output{}, make(chan struct{}), filepath.Join(s.Dir, "kubeconfig")
	s.cmd = exec.Command(Rouse, slices.Concat([]string{"up", "--data-dir", s.Dir}, FreePorts, s.flags)...)
	// No test may find the engine, or the logins, of whoever runs it.
	s.cmd.Env = slices.Concat(os.Environ(), []string{"SERVER_ONLY=credential", "DOCKER_HOST=unix://" + s.Dir + "/no-engine", "HOME=" + filepath.Dir(s.Dir), "DOCKER_CONFIG="}, s.Env)
	s.cmd.Stdout, s.cmd.Stderr = s.Output, s.Output
	Must(s.T, s.cmd.Start())
	go func() {
		defer close(s.ended)
		_ = s.cmd.Wait() // Wait returns the code
	}()
	Eventually(s.T, "rouse is up", func() bool {
		select {
		case <-s.ended:
			s.T.Fatal("rouse up ended")
		default:
		}
		return banner.MatchString(s.Output.String())
	})
	urls := banner.FindStringSubmatch(s.Output.String())
	s.Gateway, s.GatewayTLS, s.Private, s.API, s.Admin = urls[1], urls[2], urls[3], urls[4], urls[5]
	s.connect()
}

func (s *Server) connect() {
	s.T.Helper()
	var err error
	s.Config, err = clientcmd.BuildConfigFromFlags("", s.Kubeconfig())
	Must(s.T, err)
	s.Config.QPS, s.Config.WarningHandlerWithContext = -1, rest.NoWarnings{}
	s.Client, err = client.NewWithWatch(s.Config, client.Options{Scheme: controller.NewScheme()})
	Must(s.T, err)
}

// For returns the server as a subtest's client.
func (s *Server) For(t testing.TB) *Server {
	return &Server{T: t, Images: s.Images, Namespace: s.Namespace, Client: s.Client, kubeconfig: s.kubeconfig}
}

// Kubeconfig is the file's path.
func (s *Server) Kubeconfig() string { return s.kubeconfig }

// PID is the server's process.
func (s *Server) PID() int { return s.cmd.Process.Pid }

// Signal signals the server, if it is still running.
func (s *Server) Signal(signal syscall.Signal) { _ = s.cmd.Process.Signal(signal) }

// Wait returns the server's exit code once it has ended.
func (s *Server) Wait() int {
	select {
	case <-s.ended:
	case <-time.After(Patience):
		s.T.Fatal("rouse up did not end")
	}
	return s.cmd.ProcessState.ExitCode()
}

// Stop ends the server in good order, and returns its exit code.
func (s *Server) Stop() int {
	s.Signal(syscall.SIGTERM)
	return s.Wait()
}

// Restart ends the server with a signal, and starts it again.
func (s *Server) Restart(signal syscall.Signal) {
	s.T.Helper()
	s.Signal(signal)
	s.Wait()
	s.Start()
}

// Must fails the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
