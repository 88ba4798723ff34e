package peer

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/rouse-dev/rouse/internal/gateway"
	"github.com/rouse-dev/rouse/internal/pool"
	"github.com/rouse-dev/rouse/internal/record"
	"github.com/rouse-dev/rouse/internal/scale"
)

// The calls between replicas. Those of neighbouring versions meet during an upgrade, so none may change its meaning.
const (
	standingPath = "/v1/standing"
	loadPath     = "/v1/load"
	preparePath  = "/v1/prepare"
	cordonPath   = "/v1/cordon"
	servesPath   = "/v1/serves"
	recordsPath  = "/v1/records"

	callTimeout = 2 * time.Second
	// catchUp is how long a replica waits for its own watch before it says that it does not serve something.
	catchUp = 100 * time.Millisecond
)

type greeting struct {
	Name, Address string
	// News says that the caller's standing has changed.
	News bool
}

type report struct {
	Name string
	standing
	Carrying pool.Carried
}

type sizing struct {
	Revision types.NamespacedName
	Load     scale.Load
}

type routing struct {
	Owner gateway.Owner
	Entry gateway.Entry
}

// Handler answers the other replicas.
func (r *Ring) Handler() http.Handler {
	mux := http.NewServeMux()
	answer(mux, standingPath, r.report)
	answer(mux, loadPath, r.Fleet.Load)
	answer(mux, preparePath, r.prepare)
	answer(mux, cordonPath, r.Fleet.Cordon)
	answer(mux, servesPath, r.serves)
	answer(mux, recordsPath, func(q record.Query) (record.Answer, error) { return r.OwnRecords(q), nil })
	return mux
}

func (r *Ring) report(from greeting) (report, error) {
	r.mu.Lock()
	// The caller may take a shard on this answer, so it must be asked before this replica does.
	r.meet(from.Name, from.Address)
	own := r.standing()
	r.mu.Unlock()
	if from.News {
		r.wake()
	}
	return report{r.Name, own, r.Fleet.Carrying()}, nil
}

func (r *Ring) prepare(s sizing) (string, error) { return r.Fleet.Prepare(s.Revision, s.Load) }

func (r *Ring) serves(asked routing) (bool, error) {
	return wait.PollUntilContextTimeout(context.Background(), 2*time.Millisecond, catchUp, true, func(context.Context) (bool, error) {
		return r.Table.Serves(asked.Owner, asked.Entry), nil
	}) == nil, nil
}

// Load is that of the revision's fleet, wherever it is.
func (r *Ring) Load(ctx context.Context, revision types.NamespacedName) (scale.Load, error) {
	return atOwner(ctx, r, loadPath, r.Fleet.Load, revision)
}

// Prepare is that of the revision's fleet, wherever it is.
func (r *Ring) Prepare(ctx context.Context, revision types.NamespacedName, load scale.Load) (string, error) {
	return atOwner(ctx, r, preparePath, r.prepare, sizing{revision, load})
}

// Cordon is that of the instance's fleet, wherever it is.
func (r *Ring) Cordon(ctx context.Context, instance types.NamespacedName) (busy bool, err error) {
	return atOwner(ctx, r, cordonPath, r.Fleet.Cordon, instance)
}

// Everywhere reports whether every other replica that routes requests serves an entry.
func (r *Ring) Everywhere(ctx context.Context, owner gateway.Owner, entry gateway.Entry) bool {
	return !slices.ContainsFunc(r.view.Load().routers, func(m *member) bool {
		serves, err := call[bool](ctx, r, m, servesPath, routing{owner, entry})
		return err != nil || !serves
	})
}

// Records adds up what the replicas remember. Its error is for those that did not answer.
func (r *Ring) Records(ctx context.Context, q record.Query) (all record.Answer, err error) {
	all = r.OwnRecords(q)
	for _, m := range r.view.Load().routers {
		more, silent := call[record.Answer](ctx, r, m, recordsPath, q)
		all.Add(more)
		err = errors.Join(err, silent)
	}
	return all, err
}

// Alone reports whether no other replica routes requests.
func (r *Ring) Alone() bool { return len(r.view.Load().routers) == 0 }

// atOwner tries a call here, and then at the replica that its error points to.
func atOwner[In, Out any](ctx context.Context, r *Ring, path string, here func(In) (Out, error), in In) (Out, error) {
	out, err := here(in)
	if elsewhere, away := errors.AsType[pool.Elsewhere](err); away {
		if owner := r.view.Load().owners[shardOf(elsewhere.Family)]; owner != nil {
			return call[Out](ctx, r, owner, path, in)
		}
	}
	return out, err
}

func answer[In, Out any](mux *http.ServeMux, path string, f func(In) (Out, error)) {
	mux.HandleFunc("POST "+path, func(w http.ResponseWriter, r *http.Request) {
		var in In
		var out Out
		err := json.NewDecoder(r.Body).Decode(&in)
		if err == nil {
			out, err = f(in)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusConflict)
			return
		}
		_ = json.NewEncoder(w).Encode(out) // the caller sees that it is cut short
	})
}

func call[Out, In any](ctx context.Context, r *Ring, m *member, path string, in In) (out Out, err error) {
	body, err := json.Marshal(in)
	if err != nil {
		return out, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+m.address+path, bytes.NewReader(body))
	if err != nil {
		return out, err
	}
	response, err := r.client.Do(request)
	if err != nil {
		return out, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return out, fmt.Errorf("the replica %s answered %s", m.name, response.Status)
	}
	return out, json.NewDecoder(response.Body).Decode(&out)
}
