package faults

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	h "github.com/rouse-dev/rouse/internal/harness"
)

var (
	length = flag.Duration("length", 30*time.Second, "how long faults go on")
	seed   = flag.Uint64("seed", 1, "what chooses the faults and the versions")
)

// patience bounds each wait. After an outage of the API server, Kubernetes' own parts back off for up to a minute each.
const patience = 4 * time.Minute

func TestMain(m *testing.M) {
	h.Patience = patience
	h.Main(m, "internal/testapp/cmd")
}

// run is one test. Its users go through Server, which a restart leaves as it is; only the faults use real.
type run struct {
	*h.Server
	real    *h.Server
	gateway string
	gauge   *h.Gauge
	journal *os.File
}

func (r *run) note(version, event, detail string) {
	if _, err := fmt.Fprintln(r.journal, 0, version, event, detail); err != nil {
		r.T.Error(err)
	}
}

// dice gives each actor its own, so that a seed fixes the choices of each however they interleave.
func dice(actor uint64) *rand.Rand { return rand.New(rand.NewPCG(*seed, actor)) }

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

func begin(t *testing.T) *run {
	var s *h.Server
	switch ports := []string{"--listen=" + h.FreeAddress(t), "--api-listen=" + h.FreeAddress(t)}; {
	case h.HaveCluster():
		s = h.InNamespace(t)
	case h.EngineScript != "":
		s = h.UpWithEngine(t, ports...)
	default:
		s = h.Up(t, ports...)
	}
	journal, err := os.OpenFile(filepath.Join(t.TempDir(), "journal"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	h.Must(t, err)
	t.Cleanup(func() { journal.Close() })
	s.Submit(h.Settings("config-rouse", map[string]string{"crash-window": "3s"}), h.Settings("config-gc", map[string]string{"min-non-active-revisions": "1", "max-non-active-revisions": "3"}))
	return &run{Server: s.For(t), real: s, gateway: s.Gateway, gauge: s.Gauge(), journal: journal}
}

func TestThePromisesHoldUnderFaults(t *testing.T) {
	if testing.Short() {
		t.Skip("make test-long runs it")
	}
	r := begin(t)
	for _, name := range []string{steady, sleepy, worker} {
		r.deploy(name, 1, true)
	}
	watching, stopWatching := context.WithCancel(t.Context())
	var watcher, users sync.WaitGroup
	watcher.Go(func() { r.watchStatus(watching) })

	ctx, end := context.WithCancel(t.Context())
	defer func() {
		end()
		users.Wait()
		stopWatching()
		watcher.Wait()
	}()
	for i, name := range []string{steady, sleepy, worker} {
		users.Go(func() { r.keepDeploying(ctx, name, dice(uint64(i))) })
	}
	for i := range uint64(5) {
		users.Go(func() { r.keepRequesting(ctx, i) })
	}
	users.Go(func() { r.keepStoring(ctx) })
	levels := r.keepBreaking(*length)
	end()
	users.Wait()

	var notes corev1.ConfigMapList
	h.Must(t, r.Client.List(t.Context(), &notes, client.InNamespace(r.Namespace)))
	for _, note := range notes.Items {
		r.note("-", Found, note.Name)
	}
	r.judge()
	levels.judge(t)
}

func (r *run) judge() {
	text, err := os.ReadFile(r.journal.Name())
	h.Must(r.T, err)
	count := func(event string) int { return strings.Count(string(text), " "+event) }
	r.T.Logf("seed %d: %d faults, %d good and %d bad deploys, %d requests of which %d failed, %d instances",
		*seed, count(Begun), count("deploy good"), count("deploy bad"), count(Sent), count(Failed), count("listen"))
	if count(Answered) == 0 || count(Stored) == 0 || count("deploy") <= 3 {
		r.T.Error("too little happened")
	}
	if breaches := Check(string(text)); len(breaches) > 0 {
		kept := filepath.Join(os.TempDir(), fmt.Sprint("rouse-faults-", os.Getpid()))
		r.T.Errorf("%d breaches; the journal is in %s\n%s", len(breaches), kept, strings.Join(breaches[:min(len(breaches), 20)], "\n"))
		h.Must(r.T, os.WriteFile(kept, text, 0o600))
	}
}
