// Package simulation runs the real reconcilers, pools and routing table through random orderings
// of applies, crashes, stale and repeated reads, failed writes, clock steps and restarts.
// Every status that they write is judged against what really happened.
package simulation

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rouse-dev/rouse/api/serving"
	v1 "github.com/rouse-dev/rouse/api/serving/v1"
	"github.com/rouse-dev/rouse/internal/controller"
	"github.com/rouse-dev/rouse/internal/controller/configuration"
	"github.com/rouse-dev/rouse/internal/controller/edge"
	"github.com/rouse-dev/rouse/internal/controller/revision"
	"github.com/rouse-dev/rouse/internal/controller/route"
	"github.com/rouse-dev/rouse/internal/controller/service"
	"github.com/rouse-dev/rouse/internal/gateway"
	"github.com/rouse-dev/rouse/internal/pool"
	"github.com/rouse-dev/rouse/internal/pool/pooltest"
	"github.com/rouse-dev/rouse/internal/runtime"
)

const (
	name     = "app"
	deadline = 30 * time.Second
	steps    = 250
)

var (
	seeds      = flag.Uint64("seeds", 150, "how many runs to make")
	kinds      = []string{"Service", "Configuration", "Revision", "Route"}
	routeOwner = gateway.Owner{Kind: gateway.RouteKind, NamespacedName: key(name)}
	// fates are those of a program's starts, by its command.
	fates = map[string]pooltest.Fate{
		"good":      {After: 100 * time.Millisecond},
		"slow":      {After: 3 * time.Second},
		"crashing":  {After: 50 * time.Millisecond, Crashes: true},
		"hanging":   {After: 1000 * time.Hour},
		"missing":   {Err: &runtime.Impossible{Reason: runtime.ContainerMissing, Message: "no such command"}},
		"obstacled": {Err: errors.New("a Secret is missing")},
	}
)

// world is one run. The fields from fleet on are lost in a restart.
type world struct {
	t        *testing.T
	random   *rand.Rand
	settings *serving.Settings
	store    *store
	cache    *cache
	runtime  *pooltest.Runtime
	ledger
	skew    time.Duration
	calm    bool // no more faults
	running map[string]bool

	fleet       *pool.Fleet
	table       *gateway.Table
	shell       *controller.Shell
	reconcilers map[string]controller.Reconciler[controller.Key]
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{t: t, random: rand.New(rand.NewPCG(seed, 0)), settings: serving.DefaultSettings(), running: map[string]bool{}, ledger: newLedger()}
	w.settings.Deployment.ProgressDeadline = deadline
	w.store = &store{history: map[string][]objects{}, before: w.interfere, judge: w.judge}
	w.cache = &cache{store: w.store, seen: map[string]int{}}
	w.runtime = &pooltest.Runtime{Decide: w.fateOf}
	w.boot()
	return w
}

func (w *world) boot() {
	settings := func() *serving.Settings { return w.settings }
	w.fleet = w.runtime.Fleet(256, w.settings.Limits)
	w.table = gateway.NewTable(w.fleet, func(gateway.Owner) {})
	w.shell = &controller.Shell{Cache: w.cache, Live: w.store, Log: slog.New(slog.DiscardHandler), Now: func() time.Time { return time.Now().Add(w.skew) }}
	w.reconcilers = map[string]controller.Reconciler[controller.Key]{
		"Service":       service.Reconcile,
		"Configuration": (&configuration.Controller{Settings: settings}).Reconcile,
		"Revision":      (&revision.Controller{Fleet: w.fleet, Settings: settings, Deleted: func(controller.Key) {}}).Reconcile,
		"Route":         (&route.Controller{Pools: route.Local{Fleet: w.fleet}, Edge: &edge.Edge{Table: w.table, Settings: settings, Domain: "localhost"}}).Reconcile,
	}
	w.cache.catchUp()
	for _, kind := range []string{"Revision", "Route"} {
		for _, name := range w.names(kind) {
			if _, err := controller.Follow(context.Background(), w.shell, w.reconcilers[kind], key(name)); err != nil {
				w.t.Fatal(err)
			}
		}
	}
}

func (w *world) halt() {
	if err := w.fleet.Close(context.Background()); err != nil {
		w.t.Fatal(err)
	}
	time.Sleep(time.Second)
}

func key(name string) controller.Key { return controller.Key{Namespace: "default", Name: name} }

func (w *world) names(kind string) []string { return slices.Sorted(maps.Keys(w.store.latest(kind))) }

func pick[T any](w *world, choices ...T) T { return choices[w.random.IntN(len(choices))] }

var errOutage = errors.New("the API server did not answer")

// interfere lets anything but a restart happen between any two calls of a reconciler.
func (w *world) interfere() error {
	if w.calm || len(w.running) > 2 {
		return nil
	}
	switch n := w.random.IntN(100); {
	case n < 2:
		return errOutage
	case n < 15:
		w.step()
	}
	return nil
}

func (w *world) reconcile(kind, name string) {
	// A work queue never runs one key twice at once.
	if w.running[kind+name] {
		return
	}
	w.running[kind+name] = true
	defer delete(w.running, kind+name)
	if _, err := controller.Reconcile(context.Background(), w.shell, w.reconcilers[kind], key(name)); err != nil && !errors.Is(err, errOutage) {
		w.t.Fatal(err)
	}
	synctest.Wait()
	w.checkGateway()
}

func (w *world) pass(d time.Duration) {
	w.noteNewRevisions()
	time.Sleep(d)
	w.uptime += d
	synctest.Wait()
}

// keys are the names of all objects that there have been.
func (w *world) keys(kind string) []string {
	if kind == "Revision" {
		w.noteNewRevisions()
		return slices.Sorted(maps.Keys(w.began))
	}
	return []string{name}
}

func (w *world) reconcileAll() {
	for _, kind := range kinds {
		for _, name := range w.keys(kind) {
			w.cache.catchUp()
			w.reconcile(kind, name)
		}
	}
}

// edit is a user's change to the Service.
func (w *world) edit(change func(*v1.Service)) {
	s := &v1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, Annotations: map[string]string{}}}
	_ = w.store.latest("Service").get(name, s) // the first apply makes it
	change(s)
	s.Default(w.settings)
	w.store.put(s)
}

func (w *world) deploy(program string) {
	w.edit(func(s *v1.Service) {
		s.Spec.Template.Spec.Containers = []corev1.Container{{Command: []string{program, fmt.Sprint(w.store.version)}}}
		s.Spec.Template.Annotations = map[string]string{
			serving.AutoscalingPrefix + "min-scale": pick(w, "0", "0", "2"), serving.SurgeAnnotation: pick(w, "true", "true", "false"),
		}
		s.Annotations[serving.RolloutDurationAnnotation] = pick(w, "0s", "0s", "5s")
	})
}

func (w *world) aFailedRevisionOr(other string) string {
	for _, name := range w.names("Revision") {
		if w.failed[name] {
			return name
		}
	}
	return other
}

func (w *world) step() {
	revisions := w.names("Revision")
	switch n := w.random.IntN(100); {
	case n < 45:
		kind := pick(w, kinds...)
		w.reconcile(kind, pick(w, append(w.keys(kind), name)...))
	case n < 60:
		kind := pick(w, kinds...)
		w.cache.seen[kind] += w.random.IntN(1 + len(w.store.history[kind]) - w.cache.seen[kind])
	case n < 66:
		w.reconcileAll()
	case n < 72:
		// Long enough for a quick start to be seen through to its verdict.
		for i := 0; i < 4 && len(w.running) == 0; i++ {
			w.reconcileAll()
			w.pass(150 * time.Millisecond)
		}
	case n < 86:
		w.pass(pick(w, 10*time.Millisecond, 200*time.Millisecond, time.Second, 4*time.Second, 12*time.Second, 29*time.Second))
	case n < 90:
		w.deploy(pick(w, "good", "good", "slow", "crashing", "hanging", "missing", "obstacled"))
	case n < 92:
		w.skew = pick(w, -time.Hour, 0, time.Hour, 48*time.Hour)
	case n < 93:
		w.retries++
		w.edit(func(s *v1.Service) { s.Annotations[serving.RetryAnnotation] = fmt.Sprint(w.retries) })
	case len(revisions) == 0:
	case n < 96:
		old, half := pick(w, revisions...), new(int64(50))
		if pick(w, true, false) {
			w.deploy("good")
		}
		w.edit(func(s *v1.Service) {
			s.Spec.Traffic = pick(w, nil, nil,
				[]v1.TrafficTarget{{RevisionName: old, Percent: half}, {Percent: half}},
				[]v1.TrafficTarget{{RevisionName: old, Percent: new(int64(100))}},
				[]v1.TrafficTarget{{RevisionName: old, Tag: "old"}, {Percent: new(int64(100))}},
				[]v1.TrafficTarget{{RevisionName: w.aFailedRevisionOr(old), Tag: "old"}, {Percent: new(int64(100))}})
		})
	case n < 98:
		for _, in := range w.runtime.Live(pick(w, revisions...)) {
			in.Crash()
		}
	default:
		w.overturn(w.store.latest("Revision")[pick(w, revisions...)].(*v1.Revision))
	}
	synctest.Wait()
}

func TestVerdictsHoldInAnyOrderOfEvents(t *testing.T) {
	seen, runs := map[string]int{}, *seeds
	if testing.Short() {
		runs /= 10
	}
	for seed := uint64(0); seed < runs && !t.Failed(); seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := newWorld(t, seed)
				defer func() { w.halt() }()
				w.deploy(pick(w, "good", "good", "crashing", "hanging"))
				for range steps {
					if w.step(); w.random.IntN(50) == 0 {
						w.halt()
						time.Sleep(pick(w, 0, time.Minute, time.Hour))
						w.boot()
					}
				}
				w.checkRecovery()
				for verdict, n := range w.verdicts {
					seen[verdict] += n
				}
			})
		})
	}
	// A property says nothing of a case that never arose.
	for _, verdict := range []string{
		"Revision ProgressDeadlineExceeded", "Revision ExitCode5", "Revision ContainerMissing",
		"Service RevisionFailed", "Service RevisionMissing", "Service TargetUnavailable", "Service ",
	} {
		if seen[verdict] < int(runs)*2/15 && !t.Failed() {
			t.Errorf("%q was judged only %d times", verdict, seen[verdict])
		}
	}
}
