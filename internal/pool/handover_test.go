package pool_test

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/rouse-dev/rouse/api/serving"
	"github.com/rouse-dev/rouse/internal/pool"
	"github.com/rouse-dev/rouse/internal/pool/pooltest"
	"github.com/rouse-dev/rouse/internal/probe"
	"github.com/rouse-dev/rouse/internal/runtime"
	"github.com/rouse-dev/rouse/internal/scale"
)

// keeper is one replica's view of instances that all share.
type keeper struct {
	*pooltest.Runtime
	held sync.Map
	// lagging holds while its watch shows nothing new.
	lagging atomic.Bool
}

type kept struct {
	runtime.Instance
	keeper *keeper
}

func (k *keeper) Start(ctx context.Context, t *runtime.Template, name string, progress func(string)) (runtime.Instance, error) {
	k.held.Store(name, true)
	in, err := k.Runtime.Start(ctx, t, name, progress)
	return kept{in, k}, err
}

func (k *keeper) Adopt(t *runtime.Template) (adopted []runtime.Supervised) {
	if k.lagging.Load() {
		return nil
	}
	for _, in := range k.Live(t.Revision.Name) {
		if _, held := k.held.LoadOrStore(in.Address(), true); !held {
			adopted = append(adopted, kept{in, k})
		}
	}
	return adopted
}

func (kept) AddressOf(int32) string                    { return "" }
func (kept) Proxied() bool                             { return false }
func (in kept) Name() string                           { return in.Address() }
func (in kept) Release()                               { in.keeper.held.Delete(in.Name()) }
func (kept) Health() (runtime.Health, <-chan struct{}) { return runtime.Health{}, nil }
func (kept) Images() map[string]string                 { return nil }

func alwaysReady(w *probe.Watch, ctx context.Context) error { //nolint:revive // the signature is that of a method of Watch
	for ctx.Err() == nil {
		w.Ready()
		select {
		case <-w.Recheck:
		case <-ctx.Done():
		}
	}
	return nil
}

// readyInTime is alwaysReady for an instance that takes ten seconds to start.
func readyInTime(w *probe.Watch, ctx context.Context) error { //nolint:revive // likewise
	select {
	case <-time.After(10 * time.Second):
	case <-ctx.Done():
	}
	return alwaysReady(w, ctx)
}

// replicas are two fleets with one runtime. The first runs a revision of at most two instances, which take one request each.
type replicas struct {
	t       *testing.T
	key     types.NamespacedName
	runtime *pooltest.Runtime
	keepers [2]*keeper
	fleets  [2]*pool.Fleet
	pools   [2]*pool.Pool
	leases  []pool.Lease
}

func newReplicas(t *testing.T, minScale int, fate pooltest.Fate, prober func(*probe.Watch, context.Context) error) *replicas {
	r, settings := &replicas{t: t, key: types.NamespacedName{Name: "app"}}, serving.DefaultSettings()
	r.runtime = &pooltest.Runtime{Decide: func(*runtime.Template) pooltest.Fate { return fate }}
	policy := scale.Policy{Scaling: settings.Scaling, Concurrency: 1}
	policy.MinScale, policy.MaxScale, policy.UtilizationPercent = minScale, 2, 100
	for i := range r.fleets {
		r.keepers[i] = &keeper{Runtime: r.runtime}
		r.fleets[i] = pool.NewFleet(pool.Options{
			Runtime: r.keepers[i], Probe: prober, Observer: pooltest.Deaf{}, Log: slog.New(slog.DiscardHandler),
			Room: pool.Room{pool.Instances: 10}, Limits: settings.Limits, Shared: true,
		})
		r.fleets[i].Assign(func(types.UID) bool { return i == 0 })
		r.fleets[i].Configure(r.key, &pool.Spec{Template: &runtime.Template{Revision: r.key}, Policy: policy, ProgressDeadline: time.Hour}, 0)
		r.pools[i] = r.fleets[i].Route(r.key)
	}
	return r
}

func (r *replicas) close() {
	for _, fleet := range r.fleets {
		_ = fleet.Close(r.t.Context()) // that context does not end
	}
}

// withReplicas begins with a request on each instance.
func withReplicas(t *testing.T, minScale int, test func(r *replicas)) {
	synctest.Test(t, func(t *testing.T) {
		r := newReplicas(t, minScale, pooltest.Fate{}, alwaysReady)
		defer r.close()
		for range 2 {
			lease, err := r.pools[0].Wait(t.Context(), pool.Request{Deadline: time.Now().Add(time.Minute)})
			if err != nil {
				t.Fatal(err)
			}
			r.leases = append(r.leases, lease)
		}
		test(r)
	})
}

// talk has the replicas tell each other what they carry, for a time.
func (r *replicas) talk(length time.Duration) {
	for end := time.Now().Add(length); time.Now().Before(end); time.Sleep(25 * time.Millisecond) {
		r.fleets[0].SetCarried(r.fleets[1].Carrying())
		r.fleets[1].SetCarried(r.fleets[0].Carrying())
	}
}

func (r *replicas) move(from, to int) {
	r.fleets[from].Assign(func(types.UID) bool { return false })
	synctest.Wait()
	r.fleets[to].SetCarried(r.fleets[from].Carrying())
	r.fleets[to].Assign(func(types.UID) bool { return true })
	r.talk(time.Second)
}

func (r *replicas) expect(replica, free, live int) {
	r.t.Helper()
	synctest.Wait()
	got := 0
	for lease, err := r.pools[replica].Take(time.Now()); err == nil; lease, err = r.pools[replica].Take(time.Now()) {
		defer lease.Release(pool.Abandoned)
		got++
	}
	if got != free || len(r.runtime.Live("")) != live || len(r.runtime.All("")) != 2 {
		r.t.Errorf("%d slots are free and %d of %d instances live; want %d, and %d of 2", got, len(r.runtime.Live("")), len(r.runtime.All("")), free, live)
	}
}

func TestANewOwnerCountsWhatTheOldOneStillCarries(t *testing.T) {
	withReplicas(t, 0, func(r *replicas) {
		r.leases[0].Release(pool.Completed)
		r.move(0, 1)
		r.expect(0, 0, 2)
		r.expect(1, 1, 2)
		// The idle instance goes in time. The other stays, however long its request lasts.
		time.Sleep(time.Hour)
		r.expect(1, 0, 1)
		r.leases[1].Release(pool.Completed)
		r.fleets[1].SetCarried(r.fleets[0].Carrying())
		r.expect(1, 1, 1)
	})
}

func TestIdleInstancesThatAreTakenOverStayForAWindow(t *testing.T) {
	withReplicas(t, 0, func(r *replicas) {
		r.leases[0].Release(pool.Completed)
		r.leases[1].Release(pool.Completed)
		r.move(0, 1)
		time.Sleep(50 * time.Second)
		r.expect(1, 2, 2)
		time.Sleep(5 * time.Minute)
		r.expect(1, 0, 0)
	})
}

func TestARevisionThatComesBackFindsItsRequests(t *testing.T) {
	withReplicas(t, 0, func(r *replicas) {
		r.leases[0].Release(pool.Completed)
		r.move(0, 1)
		r.move(1, 0)
		r.expect(0, 1, 2)
		r.leases[1].Release(pool.Completed)
		r.expect(0, 2, 2)
	})
}

func TestAnInstanceThatIsNotEvictedAfterAllIsUsedAgain(t *testing.T) {
	withReplicas(t, 2, func(r *replicas) {
		instance := types.NamespacedName{Name: r.leases[0].Upstream().Address()}
		if _, err := r.fleets[1].Cordon(instance); err == nil {
			t.Error("a replica that does not run the revision gave an answer")
		}
		for _, want := range []bool{true, false} {
			if busy, err := r.fleets[0].Cordon(instance); busy != want || err != nil {
				t.Errorf("busy is %v: %v", busy, err)
			}
			r.leases[0].Release(pool.Completed)
			r.leases = r.leases[1:]
		}
		r.expect(0, 1, 2)
		time.Sleep(20 * time.Second)
		r.expect(0, 2, 2)
	})
}

func TestStartsThatTheNewOwnerHasYetToSeeAreNotRepeated(t *testing.T) {
	for name, c := range map[string]struct {
		making time.Duration
		owner  int
	}{"just made": {0, 1}, "being made": {8 * time.Second, 1}, "just made, and back": {0, 0}, "being made, and back": {8 * time.Second, 0}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newReplicas(t, 2, pooltest.Fate{Making: c.making}, readyInTime)
				defer r.close()
				synctest.Wait()
				r.keepers[0].lagging.Store(true)
				r.keepers[1].lagging.Store(true)
				if r.move(0, 1); c.owner == 0 {
					r.move(1, 0)
				}
				r.talk(c.making)
				r.keepers[c.owner].lagging.Store(false)
				r.fleets[c.owner].Adopt(r.key)
				r.talk(time.Minute)
				r.expect(c.owner, 2, 2)
			})
		})
	}
}

func TestAStartOfTheOldOwnersThatFailsIsNotWaitedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReplicas(t, 1, pooltest.Fate{Making: 2 * time.Second, Err: errors.New("refused")}, readyInTime)
		defer r.close()
		synctest.Wait()
		r.move(0, 1)
		expect(t, "starts while the first may yet work", len(r.runtime.All("")), 1)
		r.talk(1500 * time.Millisecond)
		expect(t, "starts soon after it has failed", len(r.runtime.All("")), 2)
	})
}
