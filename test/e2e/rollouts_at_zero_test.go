//go:build clients || cluster

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rouse-dev/rouse/api/keda/v1alpha1"
	h "github.com/rouse-dev/rouse/internal/harness"
	"github.com/rouse-dev/rouse/internal/harness/brokers"
	"github.com/rouse-dev/rouse/internal/verdict"
)

// pipeline releases versions of one worker, as a user's would.
type pipeline struct {
	*h.Server
	t                            *testing.T
	name, tool, replicas, source string
	journal                      journal
	dir                          string
	load                         int
	before                       int // the instances that had listened before the latest release
}

// release returns the command that waits for a version. Only Helm's has still to apply it.
func (p *pipeline) release(settings ...string) []string {
	p.before = p.journal.count("listen")
	d := h.Worker(p.name, append(settings, p.journal.setting())...)
	if p.replicas != "absent" {
		d.Spec.Replicas = new(int32(p.replicas[0] - '0'))
	}
	so := h.Scaler(p.name, h.Trigger("prometheus", "serverAddress="+p.source, "threshold=1", fmt.Sprintf("query=vector(%d)", p.load)))
	var text []string
	for _, object := range []client.Object{d, so} {
		text = append(text, string(p.Manifest(object)))
	}
	file := writeFile(p.t, filepath.Join(p.dir, "templates", "all.yaml"), strings.Join(text, "---\n"))
	if p.tool == "helm" {
		writeFile(p.t, filepath.Join(p.dir, "Chart.yaml"), "{apiVersion: v2, name: worker, version: 1.0.0}")
		return []string{"helm", "upgrade", "--install", p.name, p.dir, "--wait"}
	}
	p.Run("kubectl", "apply", "-f", file, fmt.Sprint("--server-side=", p.tool == "ssa")).Expect(0)
	return []string{"kubectl", "rollout", "status", "deploy/" + p.name}
}

// succeeds requires that the version has run by the time that the wait ends.
func (p *pipeline) succeeds(version string, command []string) {
	p.Run(command[0], command[1:]...).Expect(0)
	if !slices.ContainsFunc(p.journal.entries("listen")[p.before:], func(e entry) bool { return e.version == version }) {
		p.t.Fatalf("the wait for %s ended before that had run", version)
	}
}

// fails lets the wait go on until Rouse has found the version broken, which is long after any empty success.
func (p *pipeline) fails(version string) {
	command := p.release("VERSION="+version, broken)
	cmd, ended := p.Command(command[0], command[1:]...), make(chan error, 1)
	output := &h.Output{}
	cmd.Stdout, cmd.Stderr = output, output
	h.Must(p.t, cmd.Start())
	go func() { ended <- cmd.Wait() }()
	h.Eventually(p.t, version+" is found broken", func() bool {
		if len(ended) > 0 {
			p.t.Fatalf("the wait for %s ended with %v:\n%s", version, <-ended, output)
		}
		if !slices.ContainsFunc(p.journal.entries("start"), func(e entry) bool { return e.version == version }) {
			return false
		}
		so, d := &v1alpha1.ScaledObject{}, p.Deployment(p.name)
		return p.Client.Get(p.t.Context(), p.Key(p.name), so) == nil && verdict.RolloutStanding(so, verdict.RolloutID(d, &d.Spec.Template)).IsFalse()
	})
	h.Must(p.t, cmd.Process.Signal(os.Interrupt))
	if <-ended == nil {
		p.t.Fatalf("the wait for %s succeeded:\n%s", version, output)
	}
}

func (p *pipeline) run() {
	p.fails("first")
	p.succeeds("one", p.release("VERSION=one"))
	p.AwaitCount(p.name, 0)
	p.fails("two")
	if p.tool == "helm" {
		p.succeeds("one", []string{"helm", "rollback", p.name, "2", "--wait"})
	} else {
		p.Run("kubectl", "rollout", "undo", "deploy/"+p.name).Expect(0)
		p.succeeds("one", []string{"kubectl", "rollout", "status", "deploy/" + p.name})
	}
	p.AwaitCount(p.name, 0)
}

// scaledOut shows that counts which Rouse has written cause no conflict.
func (p *pipeline) scaledOut() {
	p.load = 3
	p.succeeds("one", p.release("VERSION=one"))
	p.AwaitCount(p.name, 3)
	p.load = 0
	p.succeeds("two", p.release("VERSION=two"))
	p.AwaitCount(p.name, 0)
	p.succeeds("three", p.release("VERSION=three"))
}

// T1. Twelve pipelines release 24 broken versions, and none may be reported to work.
func TestClientRolloutsAtZeroAreProven(t *testing.T) {
	var s *h.Server
	if h.HaveCluster() {
		s = h.InNamespace(t) // it takes the node's processors for itself
	} else {
		s = up(t)
	}
	need(t, s, "kubectl")
	need(t, s, "helm")
	s.Submit(quickCrashes())
	source := brokers.Prometheus(t, s.HostIP())
	for title, scenario := range map[string]func(*pipeline){"broken": (*pipeline).run, "busy": (*pipeline).scaledOut} {
		var all sync.WaitGroup
		pipelines := 0
		for _, tool := range []string{"apply", "ssa", "helm"} {
			for _, replicas := range []string{"absent", "0", "1", "2"} {
				// Every third still has each tool, and each count.
				if pipelines++; testing.Short() && pipelines%3 != 0 {
					continue
				}
				all.Go(func() {
					name := title + "-" + tool + "-" + replicas
					t.Run(name, func(t *testing.T) {
						scenario(&pipeline{Server: s.For(t), t: t, name: name, tool: tool, replicas: replicas, source: source, journal: newJournal(t), dir: t.TempDir()})
					})
				})
			}
		}
		all.Wait()
	}
}
