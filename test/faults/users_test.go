package faults

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rouse-dev/rouse/api/keda/v1alpha1"
	v1 "github.com/rouse-dev/rouse/api/serving/v1"
	h "github.com/rouse-dev/rouse/internal/harness"
)

// What is deployed: a Service under load, one whose requests come in rare bursts, and a Deployment with a ScaledObject.
const (
	steady = "steady"
	sleepy = "sleepy"
	worker = "worker"
)

const concurrency = 2

// deploy is a pipeline's step. It tries again while Rouse cannot be reached, until there is a verdict.
func (r *run) deploy(name string, number int, good bool) {
	version := fmt.Sprint(name, "-", number)
	settings := []string{"VERSION=" + version, "JOURNAL=" + r.journal.Name(), fmt.Sprint("LIMIT=", concurrency)}
	if !good {
		settings = append(settings, "NEEDS=/no/such/file")
	}
	objects := []client.Object{h.Limit(concurrency, h.Service(name, append(settings, "window=6s", fmt.Sprint("max-scale=", MaxScale))...))}
	if name == worker {
		so, d := h.Scaler(name, r.gauge.Trigger()), h.Worker(name, settings...)
		// With a fallback, a source that is down is no reason for Ready to be False.
		so.Spec.MaxReplicaCount, so.Spec.Fallback, d.Spec.Replicas = new(int32(MaxScale)), &v1alpha1.Fallback{FailureThreshold: 3, Replicas: 1}, new(int32(0))
		objects = []client.Object{so, d}
	}
	r.note(version, Deploy, map[bool]string{true: "good", false: "bad"}[good])
	var last h.Result
	for began := time.Now(); time.Since(began) < patience; time.Sleep(500 * time.Millisecond) {
		if last = r.Apply(objects...); last.Code == 0 || last.Code == 2 {
			r.note(version, Verdict, map[int]string{0: "True", 2: "False"}[last.Code])
			break
		}
	}
	if want := map[bool]int{true: 0, false: 2}[good]; last.Code != want {
		r.T.Logf("%s ended with %d:\n%s", version, last.Code, last.Text)
	}
}

func (r *run) keepDeploying(ctx context.Context, name string, dice *rand.Rand) {
	for number := 2; ctx.Err() == nil; number++ {
		good := dice.IntN(3) > 0
		r.deploy(name, number, good)
		if pause(ctx, time.Duration(2+dice.IntN(10))*time.Second); name == worker && good && ctx.Err() == nil {
			r.giveWork(1 + dice.Int64N(5))
		}
	}
}

// giveWork waits until an instance of the worker is ready. The journal shows whether one was.
func (r *run) giveWork(amount int64) {
	r.note(worker, Asked, "")
	r.gauge.Value.Store(amount)
	defer r.gauge.Value.Store(0)
	for began := time.Now(); time.Since(began) < patience; time.Sleep(500 * time.Millisecond) {
		if d := h.Worker(worker); r.Client.Get(r.T.Context(), r.Key(worker), d) == nil && d.Status.ReadyReplicas > 0 && *d.Spec.Replicas > 0 {
			time.Sleep(3 * time.Second)
			return
		}
	}
}

// watchStatus notes each verdict that any version of a Service's status holds.
func (r *run) watchStatus(ctx context.Context) {
	see := func(object any) {
		s := object.(*v1.Service)
		if ready := s.Status.Condition(v1.Ready); s.Status.ObservedGeneration == s.Generation && ready.Status != corev1.ConditionUnknown {
			r.note(h.Container(s).Env[0].Value, Verdict, string(ready.Status))
		}
	}
	in := func(o metav1.ListOptions) *client.ListOptions {
		return &client.ListOptions{Namespace: r.Namespace, Raw: &o}
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ObjectType: &v1.Service{}, Handler: cache.ResourceEventHandlerFuncs{AddFunc: see, UpdateFunc: func(_, next any) { see(next) }},
		ListerWatcher: &cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
				list := &v1.ServiceList{}
				return list, r.Client.List(ctx, list, in(o))
			},
			WatchFuncWithContext: func(ctx context.Context, o metav1.ListOptions) (watch.Interface, error) {
				return r.Client.Watch(ctx, &v1.ServiceList{}, in(o))
			},
		},
	})
	informer.RunWithContext(ctx)
}

var patient = &http.Client{Timeout: patience, Transport: &http.Transport{
	MaxIdleConnsPerHost: 16, DialContext: (&net.Dialer{Timeout: 5 * time.Second}).DialContext,
}}

// keepRequesting is one client. The first two are the sleepy Service's.
func (r *run) keepRequesting(ctx context.Context, number uint64) {
	dice := dice(10 + number)
	for n := 0; ctx.Err() == nil; n++ {
		name, rest, method := steady, 40*time.Millisecond, []string{http.MethodGet, http.MethodPost}[dice.IntN(2)]
		if number < 2 {
			name, rest = sleepy, time.Duration(n%4/3*(10+dice.IntN(20)))*time.Second
		}
		id := fmt.Sprint(method, "-", number, "-", n)
		request, _ := http.NewRequestWithContext(r.T.Context(), method, fmt.Sprintf("%s/?id=%s&sleep=%dms", r.gateway, id, dice.IntN(100)), strings.NewReader("payload"))
		request.Host = r.Host(name)
		r.note(name, Sent, id)
		switch answer := h.Do(patient, request); {
		case answer.OK():
			r.note(answer.Reply.Version, Answered, id)
		case errors.Is(answer.Err, context.DeadlineExceeded) && strings.Contains(answer.Err.Error(), "Client.Timeout"):
			r.note("timeout", Failed, id)
		case answer.Err != nil:
			r.note(Disconnected, Failed, id)
		default:
			r.note(cmp.Or(answer.Header.Get("Rouse-Error"), fmt.Sprint(answer.Status)), Failed, id)
		}
		pause(ctx, rest)
	}
}

// keepStoring slows down as the run grows longer, so that its objects alone do not make the database grow.
func (r *run) keepStoring(ctx context.Context) {
	for n := 0; ctx.Err() == nil; n++ {
		note := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: r.Namespace, Name: fmt.Sprint("note-", n)}}
		if r.Client.Create(ctx, note) == nil {
			r.note("-", Stored, note.Name)
		}
		pause(ctx, max(100*time.Millisecond, *length/1000))
	}
}
