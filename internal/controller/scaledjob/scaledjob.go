// Package scaledjob makes the Jobs that each ScaledJob's triggers call for.
package scaledjob

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rouse-dev/rouse/api/keda"
	"github.com/rouse-dev/rouse/api/keda/v1alpha1"
	"github.com/rouse-dev/rouse/api/serving"
	"github.com/rouse-dev/rouse/internal/admission"
	"github.com/rouse-dev/rouse/internal/controller"
	"github.com/rouse-dev/rouse/internal/scale"
	"github.com/rouse-dev/rouse/internal/trigger"
	"github.com/rouse-dev/rouse/internal/verdict"
)

const kind = "ScaledJob"

// Controller reconciles ScaledJobs.
type Controller struct {
	Poller   *trigger.Poller
	Settings func() *serving.Settings
	// Runs says whether a ScaledJob is this replica's.
	Runs func(context.Context, controller.Key) bool

	trigger controller.Trigger
	loops   sync.Map // controller.Key to *loop, which only that key's pass uses
}

// loop is what is remembered of one generation of a ScaledJob, paused or not.
type loop struct {
	uid        types.UID
	generation int64
	paused     bool

	triggers *trigger.Set // nil while it is paused
	outdated atomic.Bool  // an authentication has changed
	// spent has the time of each reading for which Jobs were made. None is used twice, or a Job that ends would be made again for work that is done.
	spent   []time.Time
	refusal error // the API server's, of the last Job
}

// Register starts the controller with m.
func (c *Controller) Register(m *controller.Manager) error {
	object, list := controller.RawScaledJobs()
	authenticated := func(ctx context.Context, o client.Object) []controller.Key {
		keys := m.Keys(ctx, list.DeepCopy(), controller.ToAuthentication(o.GetNamespace() == "", o.GetName()).In(o.GetNamespace()))
		for _, key := range keys {
			if l, running := c.loops.Load(key); running {
				l.(*loop).outdated.Store(true)
			}
		}
		return keys
	}
	return controller.RegisterFor(m, "scaledjob", 4, c.Runs, c.reconcile, &c.trigger, m.Again(list), controller.On(m, object, controller.OwnKey),
		controller.On[client.Object](m, &v1alpha1.TriggerAuthentication{}, authenticated),
		controller.On[client.Object](m, &v1alpha1.ClusterTriggerAuthentication{}, authenticated))
}

func (c *Controller) reconcile(ctx context.Context, p *controller.Pass, key controller.Key) (time.Duration, error) {
	raw, _ := controller.RawScaledJobs()
	err := p.Cache.Get(ctx, key, raw)
	options, _ := keda.ReadJobOptions(raw.GetAnnotations())
	idle := err != nil || p.Follows() || raw.GetDeletionTimestamp() != nil
	found, running := c.loops.Load(key)
	l, _ := found.(*loop)
	if running && (idle || l.uid != raw.GetUID() || l.generation != raw.GetGeneration() || l.paused != options.Paused) {
		if c.loops.Delete(key); l.triggers != nil {
			l.triggers.Stop()
		}
		l = nil
	}
	if err != nil || p.Follows() {
		return 0, client.IgnoreNotFound(err)
	}
	p.Act()
	// The Jobs go with their owner, so KEDA's finalizer has nothing to wait for.
	if err := p.SetFinalizer(ctx, raw, keda.Finalizer, false); err != nil || idle {
		return 0, err
	}
	sj, invalid := c.decode(raw)
	stored := sj.Status.DeepCopy()
	if invalid != nil {
		verdict.CannotScale(&sj.Status.TriggerStatus, kind, raw.GetGeneration(), true, invalid)
		return 0, report(ctx, p, raw, stored, &sj.Status)
	}
	if l == nil {
		l = c.begin(ctx, p, raw, sj, options.Paused)
		c.loops.Store(key, l)
	}
	readings := trigger.Unread(sj.Spec.Triggers)
	if l.triggers != nil {
		if readings = l.triggers.Readings(); l.outdated.Swap(false) {
			l.triggers.Refresh()
		}
		if err := l.run(ctx, p, sj, &options, readings); err != nil {
			return 0, err
		}
	}
	if verdict.ScaledJob(sj, options.Paused, readings, p.Now()); l.refusal != nil {
		verdict.CannotScale(&sj.Status.TriggerStatus, kind, sj.Generation, true, l.refusal)
	}
	return 0, report(ctx, p, raw, stored, &sj.Status)
}

// decode returns at least the status.
func (c *Controller) decode(raw *unstructured.Unstructured) (*v1alpha1.ScaledJob, error) {
	sj, err := controller.ScaledJob(raw)
	if err != nil {
		bare := raw.DeepCopy()
		delete(bare.Object, "spec")
		sj, _ = controller.ScaledJob(bare) // the schema holds for the rest
		return sj, err
	}
	return sj, verdict.Invalid(sj.Validate(c.Settings()))
}

func (c *Controller) begin(ctx context.Context, p *controller.Pass, raw *unstructured.Unstructured, sj *v1alpha1.ScaledJob, paused bool) *loop {
	key, l := client.ObjectKeyFromObject(sj), &loop{uid: sj.UID, generation: sj.Generation, paused: paused, spent: make([]time.Time, len(sj.Spec.Triggers))}
	if sj.Status.ObservedGeneration != sj.Generation {
		_, findings := admission.Review(admission.Request{Object: raw, Settings: c.Settings()})
		for _, e := range verdict.NotAdmitted(findings) {
			_ = p.Tell(ctx, sj, e) // it logs its own failure
		}
	}
	if !paused {
		own := sj.Spec.DeepCopy()
		l.triggers = c.Poller.Start(trigger.Owner{
			Kind: "ScaledJob", NamespacedName: key, Triggers: own.Triggers, Interval: own.Interval(), Container: own.EnvSourceContainerName,
			Pod:     func(context.Context) (*corev1.PodSpec, error) { return &own.JobTargetRef.Template.Spec, nil },
			Changed: func() { c.trigger.Add(0, key) },
		}, trigger.Target{})
	}
	return l
}

// run acts once the triggers have new readings. It waits for none that fails, or has yet to answer at all.
func (l *loop) run(ctx context.Context, p *controller.Pass, sj *v1alpha1.ScaledJob, o *keda.JobOptions, readings []scale.Reading) error {
	fresh := false
	for i, r := range readings {
		if !r.At.Equal(l.spent[i]) {
			fresh = true
		} else if len(r.Measures) > 0 {
			return nil
		}
	}
	if !fresh {
		return nil
	}
	jobs, err := tend(ctx, p, sj)
	if err != nil {
		return err
	}
	for i, r := range readings {
		l.spent[i] = r.At
	}
	err = create(ctx, p, sj, o, scale.NewJobs(&sj.Spec, readings, jobs))
	if l.refusal = nil; controller.Refused(err) {
		l.refusal, err = err, nil
	}
	return err
}

func report(ctx context.Context, p *controller.Pass, raw *unstructured.Unstructured, stored, next *v1alpha1.ScaledJobStatus) (err error) {
	if was := stored.LastActiveTime; was != nil && next.Conditions.Get(v1alpha1.Active).IsTrue() && p.Now().Sub(was.Time) < verdict.Refresh {
		next.LastActiveTime = was
	}
	if equality.Semantic.DeepEqual(stored, next) {
		return nil
	}
	if raw.Object["status"], err = runtime.DefaultUnstructuredConverter.ToUnstructured(next); err == nil {
		err = p.Live.Status().Update(ctx, raw)
	}
	for _, e := range verdict.Changes(stored.Conditions, next.Conditions) {
		if err == nil {
			err = p.Tell(ctx, raw, e)
		}
	}
	return err
}
