package faults

import (
	"maps"
	"net/http"
	"os/exec"
	"slices"
	"syscall"
	"time"

	h "github.com/rouse-dev/rouse/internal/harness"
)

// apiRest is the least time between outages of the API server. Kubernetes' own parts back off further at each,
// and start afresh only after two quiet minutes; with less, the node hardly ever learns of a Pod.
const apiRest = 3 * time.Minute

// keepBreaking makes each kind of fault in turn, in an order drawn anew for each round, and finishes the first round
// however long it takes. In the second half of a long run it spares Rouse, so that a leak has time to show.
func (r *run) keepBreaking(length time.Duration) levels {
	faults := map[string]func(){KillInstance: r.killInstance, KillRouse: r.killRouse, StopSource: r.stopSource}
	switch {
	case h.ClusterScript != "":
		faults[StopAPI], faults[KillRouse] = func() { r.bounce(h.ClusterScript) }, r.killReplica
	case h.HaveCluster():
		delete(faults, KillRouse) // its processes are out of reach
	case h.EngineScript != "":
		faults[StopEngine] = func() { r.bounce(h.EngineScript) }
	}
	dice, kinds, began, seen := dice(100), slices.Sorted(maps.Keys(faults)), time.Now(), levels{}
	var apiMended time.Time
	for time.Since(began) < length {
		dice.Shuffle(len(kinds), func(i, j int) { kinds[i], kinds[j] = kinds[j], kinds[i] })
		for _, kind := range kinds {
			if kind == StopAPI && time.Since(apiMended) < apiRest {
				continue
			}
			time.Sleep(time.Duration(2000+dice.IntN(6000)) * time.Millisecond)
			if length >= longRun && time.Since(began) > length/2 {
				if seen.sample(r.real); kind == KillRouse {
					continue
				}
			}
			r.note(kind, Begun, "")
			faults[kind]()
			if r.note(kind, Mended, ""); kind == StopAPI {
				apiMended = time.Now()
			}
		}
	}
	return seen
}

// killInstance has one end without a word to its other requests.
func (r *run) killInstance() {
	request, _ := http.NewRequestWithContext(r.T.Context(), http.MethodPost, r.gateway+"/exit", nil)
	request.Host = r.Host(steady)
	if answer := h.Do(patient, request); !answer.OK() {
		r.T.Logf("no instance was killed: %v", answer)
	}
	time.Sleep(time.Second)
}

func (r *run) killRouse() {
	r.real.Signal(syscall.SIGKILL)
	r.real.Wait()
	time.Sleep(300 * time.Millisecond)
	r.note("-", Wiped, "")
	r.real.Start()
}

// killReplica then has its Pod replaced, since the kubelet would wait longer after each kill.
func (r *run) killReplica() {
	victim := r.real.AwaitReplicas()[0]
	h.Must(r.T, syscall.Kill(h.ProcessWith(r.T, "POD_UID="+string(victim.UID)), syscall.SIGKILL))
	h.Must(r.T, r.Client.Delete(r.T.Context(), &victim))
	r.real.AwaitReplicas()
}

func (r *run) stopSource() {
	r.gauge.Failures.Store(1 << 30)
	time.Sleep(5 * time.Second)
	r.gauge.Failures.Store(0)
}

// bounce stops and starts the engine, or the API server.
func (r *run) bounce(script string) {
	h.Run(r.T, exec.Command(script, "stop")).Expect(0)
	if time.Sleep(2 * time.Second); script == h.EngineScript {
		r.note("-", Wiped, "")
	}
	h.Run(r.T, exec.Command(script, "start")).Expect(0)
}
