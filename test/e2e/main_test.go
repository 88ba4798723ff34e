// Package e2e tests the real binary, with real processes and sockets. Each test has a server of its own or,
// under make test-cluster, a namespace on a real cluster.
package e2e

import (
	"context"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/rouse-dev/rouse/api/serving/v1"
	h "github.com/rouse-dev/rouse/internal/harness"
	"github.com/rouse-dev/rouse/internal/harness/brokers"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so more of them than there are processors can run at once.
	parallel := "6"
	if h.HaveCluster() || h.EngineScript != "" {
		parallel = "3"
	}
	if err := flag.Set("test.parallel", parallel); err != nil {
		panic(err)
	}
	h.Main(m, "internal/testapp/cmd")
}

// up begins a parallel test.
func up(t *testing.T, flags ...string) *h.Server {
	t.Helper()
	t.Parallel()
	return h.Up(t, flags...)
}

// anywhere begins a parallel test that holds for processes, containers and Pods. Its name must begin with TestAnywhere.
func anywhere(t *testing.T) *h.Server {
	t.Helper()
	switch t.Parallel(); {
	case h.HaveCluster():
		return h.InNamespace(t)
	case h.EngineScript != "":
		return h.UpWithEngine(t)
	}
	return h.Up(t)
}

// need returns a function that runs a program as a client of s.
func need(t *testing.T, s *h.Server, program string) func(args ...string) h.Result {
	t.Helper()
	brokers.Program(t, program)
	return func(args ...string) h.Result { return s.Run(program, args...) }
}

// quickCrashes shortens the time over which exits must go on to be a verdict.
func quickCrashes() *corev1.ConfigMap {
	return h.Settings("config-rouse", map[string]string{"crash-window": "500ms"})
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is missing from:\n%s", part, text)
		}
	}
}

func lacks(t *testing.T, text, part string) {
	t.Helper()
	if strings.Contains(text, part) {
		t.Fatalf("%q is in:\n%s", part, text)
	}
}

// gate is a file that does not exist until it is opened.
type gate string

func newGate(t *testing.T) gate { return gate(filepath.Join(t.TempDir(), "gate")) }

func (g gate) open(t *testing.T) {
	t.Helper()
	h.Must(t, os.WriteFile(string(g), nil, 0o600))
}

func (g gate) close(t *testing.T) {
	t.Helper()
	h.Must(t, os.Remove(string(g)))
}

// held is the target of a request that lasts until the gate opens.
func (g gate) held() string { return "/?id=held&until=" + string(g) }

// journal is the file in which instances of the app record what happens to them.
type journal string

type entry struct {
	pid                    int
	version, event, detail string
}

func newJournal(t *testing.T) journal { return journal(filepath.Join(t.TempDir(), "journal")) }

func (j journal) setting() string { return "JOURNAL=" + string(j) }

// entries returns those of an event, or all.
func (j journal) entries(event string) (all []entry) {
	text, _ := os.ReadFile(string(j)) // it does not exist before the first entry
	for line := range strings.Lines(string(text)) {
		if fields := strings.Split(strings.TrimSuffix(line, "\n"), " "); len(fields) == 4 && (event == "" || fields[2] == event) {
			pid, _ := strconv.Atoi(fields[0])
			all = append(all, entry{pid, fields[1], fields[2], fields[3]})
		}
	}
	return all
}

func (j journal) count(event string) int { return len(j.entries(event)) }

func (j journal) await(t *testing.T, event string, n int) {
	t.Helper()
	h.Eventually(t, "the journal has "+strconv.Itoa(n)+" of "+event, func() bool { return j.count(event) >= n })
}

// running replays the journal, and returns the fewest and most instances that were between
// an event and their end, from the first time that there were at least from.
func (j journal) running(event string, from int) (fewest, most int) {
	live, begun := map[int]bool{}, false
	for _, e := range j.entries("") {
		switch e.event {
		case event:
			live[e.pid] = true
		case "term":
			delete(live, e.pid)
		}
		if !begun && len(live) >= from {
			begun, fewest = true, len(live)
		}
		fewest, most = min(fewest, len(live)), max(most, len(live))
	}
	return fewest, most
}

// checkOrderly fails if an instance was stopped while busy, was overloaded, or got a POST that another had.
func (j journal) checkOrderly(t *testing.T) {
	t.Helper()
	posts := map[string]bool{}
	for _, e := range j.entries("") {
		if e.event == "overload" || e.event == "term" && e.detail != "0" || posts[e.detail] {
			t.Fatalf("the journal has %+v", e)
		}
		if strings.HasPrefix(e.detail, "POST") {
			posts[e.detail] = true
		}
	}
}

func noneFailed(t *testing.T, load *h.Load) {
	t.Helper()
	if load.Stop(); load.Failed.Load() > 0 || load.Sent.Load() == 0 {
		t.Fatalf("%d of %d requests failed, the first with %v", load.Failed.Load(), load.Sent.Load(), load.FirstFailure.Load())
	}
}

// alive takes a zombie for dead: a container's first process may never collect it.
func alive(pid int) bool {
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	return syscall.Kill(pid, 0) == nil && !strings.Contains(string(stat), ") Z ")
}

func awaitDeath(t *testing.T, pid int) {
	t.Helper()
	h.Eventually(t, "process "+strconv.Itoa(pid)+" is gone", func() bool { return !alive(pid) })
}

func distinct[T any, K comparable](items []T, key func(T) K) int {
	seen := map[K]bool{}
	for _, item := range items {
		seen[key(item)] = true
	}
	return len(seen)
}

func ready(s *v1.Service) v1.Condition { return s.Status.Condition(v1.Ready) }

// awaitMessage waits until a Service's current generation is undecided, with text in its message.
func awaitMessage(s *h.Server, name, text string) {
	s.T.Helper()
	h.Eventually(s.T, name+" says "+text, func() bool {
		service := s.Service(name)
		c := ready(service)
		return service.Status.ObservedGeneration == service.Generation && c.Status == corev1.ConditionUnknown && strings.Contains(c.Message, text)
	})
}

func awaitEvent(s *h.Server, name, reason string) (found corev1.Event) {
	s.T.Helper()
	h.Eventually(s.T, name+" has the event "+reason, func() bool {
		var events corev1.EventList
		h.Must(s.T, s.Client.List(s.T.Context(), &events, client.InNamespace(s.Namespace), client.MatchingFields{"involvedObject.name": name, "reason": reason}))
		if len(events.Items) > 0 {
			found = events.Items[0]
		}
		return len(events.Items) > 0
	})
	return found
}

// version is one stored version of an object's status.
type version struct {
	kind, name string
	v1.Status
}

// record watches every new version of every Serving object. The function that it returns gives them, once it has caught up.
func record(s *h.Server) func() []version {
	var mu sync.Mutex
	var all []version
	seen := map[string]string{}
	lists := func(each func(*unstructured.UnstructuredList)) {
		for _, kind := range []string{"Service", "Configuration", "Revision", "Route"} {
			list := &unstructured.UnstructuredList{}
			list.SetGroupVersionKind(v1.GroupVersion.WithKind(kind + "List"))
			each(list)
		}
	}
	ctx, cancel := context.WithTimeout(s.T.Context(), 30*time.Minute)
	s.T.Cleanup(cancel)
	lists(func(list *unstructured.UnstructuredList) {
		changes := s.Watch(ctx, list)
		mu.Lock()
		defer mu.Unlock()
		for _, object := range list.Items {
			seen[object.GetKind()+object.GetName()] = object.GetResourceVersion()
		}
		go func() {
			for event := range changes.ResultChan() {
				if object, ok := event.Object.(*unstructured.Unstructured); ok && event.Type != watch.Error {
					v := version{kind: object.GetKind(), name: object.GetName()}
					status, _, _ := unstructured.NestedMap(object.Object, "status")
					_ = runtime.DefaultUnstructuredConverter.FromUnstructured(status, &v.Status)
					mu.Lock()
					all, seen[v.kind+v.name] = append(all, v), object.GetResourceVersion()
					mu.Unlock()
				}
			}
		}()
	})
	return func() []version {
		s.T.Helper()
		lists(func(list *unstructured.UnstructuredList) {
			h.Eventually(s.T, "the watch has caught up", func() bool {
				h.Must(s.T, s.Client.List(ctx, list, client.InNamespace(s.Namespace)))
				mu.Lock()
				defer mu.Unlock()
				return !slices.ContainsFunc(list.Items, func(o unstructured.Unstructured) bool { return seen[o.GetKind()+o.GetName()] != o.GetResourceVersion() })
			})
		})
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(all)
	}
}
