package trigger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rouse-dev/rouse/api/keda/v1alpha1"
	"github.com/rouse-dev/rouse/api/serving"
	"github.com/rouse-dev/rouse/internal/runtime"
	"github.com/rouse-dev/rouse/internal/scale"
)

// Poller has what all triggers share.
type Poller struct {
	// Cache is for authentications, and Live for Pods, their metrics and endpoints.
	Cache, Live client.Reader
	Sources     runtime.Sources
	Settings    func() *serving.Settings
	// Lifetime ends all polls.
	Lifetime context.Context

	connections connections
	running     sync.Map // of *Set
}

// Subject tells one owner from any other.
type Subject struct {
	Kind string
	types.NamespacedName
}

// Readings returns the latest of every trigger that is being read.
func (p *Poller) Readings() map[Subject][]scale.Reading {
	all := map[Subject][]scale.Reading{}
	for key := range p.running.Range {
		s := key.(*Set)
		all[Subject{s.owner.Kind, s.owner.NamespacedName}] = s.Readings()
	}
	return all
}

// Owner is the object whose triggers they are.
type Owner struct {
	Kind string
	types.NamespacedName
	Triggers []v1alpha1.Trigger
	Interval time.Duration
	// Pod returns the spec of the target's Pods. FromEnv keys read the variables of its Container, or of its first.
	Pod       func(context.Context) (*corev1.PodSpec, error)
	Container string
	// Health is as it was stored, so that a run of failures outlasts a restart.
	Health map[string]v1alpha1.Health
	// Changed is told of each reading.
	Changed func()
}

// Target is the state of what is scaled.
type Target struct {
	Replicas, Ready int
	// Selector finds its Pods. It is nil if that is not known.
	Selector labels.Selector
}

// Set reads an owner's triggers, each on its own, so that none can delay another.
type Set struct {
	world
	stop  context.CancelFunc
	nudge []chan struct{}

	readings []scale.Reading // guarded by mu
}

// world is what a reader can reach.
type world struct {
	*Poller
	owner Owner

	mu     sync.Mutex
	target Target
}

func (w *world) targetNow() Target {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.target
}

// Unread returns the readings of triggers that have not been read.
func Unread(triggers []v1alpha1.Trigger) []scale.Reading {
	readings := make([]scale.Reading, len(triggers))
	for i := range triggers {
		t := &triggers[i]
		readings[i] = scale.Reading{Metric: metricName(t, i), Name: t.Name, Type: t.MetricType, Resource: t.IsResource()}
	}
	return readings
}

// Start reads each trigger at once, and then at the owner's interval, until Stop is called.
func (p *Poller) Start(owner Owner, target Target) *Set {
	ctx, stop := context.WithCancel(p.Lifetime)
	s := &Set{world: world{Poller: p, owner: owner, target: target}, stop: stop, readings: Unread(owner.Triggers)}
	// The first pause is cut short by chance, so that owners which started together do not stay in step.
	lead := rand.N(owner.Interval / 2)
	for i := range owner.Triggers {
		s.nudge = append(s.nudge, make(chan struct{}, 1))
		s.readings[i].Failures = int(owner.Health[s.readings[i].Metric].NumberOfFailures)
	}
	p.running.Store(s, nil)
	for i := range owner.Triggers {
		go (&poll{Set: s, index: i, spec: &owner.Triggers[i]}).run(ctx, lead)
	}
	return s
}

// Stop does not wait.
func (s *Set) Stop() {
	s.running.Delete(s)
	s.stop()
}

// Readings returns the latest of each trigger.
func (s *Set) Readings() []scale.Reading {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.readings)
}

// See tells the triggers how their target stands.
func (s *Set) See(target Target) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.target = target
}

// Refresh has the credentials looked up again, since their source has changed.
func (s *Set) Refresh() {
	for _, nudge := range s.nudge {
		select {
		case nudge <- struct{}{}:
		default:
		}
	}
}

// credentialsLast is how long credentials that work are used before they are looked up again.
const credentialsLast = time.Minute

// poll is one trigger's loop.
type poll struct {
	*Set
	index int
	spec  *v1alpha1.Trigger

	read          reader
	params        *params
	trustedUntil  time.Time
	pushes        chan struct{}
	stopListening context.CancelFunc
}

func (p *poll) run(ctx context.Context, lead time.Duration) {
	p.pushes, p.stopListening = make(chan struct{}, 1), func() {}
	timer := time.NewTimer(0)
	defer timer.Stop()
	for due, pushed := time.Now(), false; ; pushed = false {
		select {
		case <-ctx.Done():
			return
		case <-p.nudge[p.index]:
			p.trustedUntil = time.Time{}
		case <-p.pushes:
			pushed = true
			p.record(func(r *scale.Reading) { r.Active = true })
		case <-timer.C:
			// While its target runs, a trigger is read as often as an HPA would. That is looked at on the way.
			if left := time.Until(due); left > 0 && (p.spec.UseCachedMetrics || p.targetNow().Replicas == 0) {
				timer.Reset(min(left, scale.Cycle))
				continue
			}
		}
		due, lead = time.Now().Add(p.owner.Interval-lead), 0
		sample, failure := p.take(ctx)
		if ctx.Err() != nil {
			return
		}
		var changesAt time.Time
		if failure == "" && p.params.changesAt != nil {
			if changesAt = p.params.changesAt(); changesAt.Before(due) {
				due = changesAt
			}
		}
		p.record(func(r *scale.Reading) {
			if r.Failures++; failure == "" {
				r.Failures = 0
			} else {
				r.Errors++
			}
			r.At, r.Sample, r.Failure, r.Replicas, r.Ready = time.Now(), sample, failure, p.target.Replicas, p.target.Ready
			r.Active, r.ChangesAt = r.Active || pushed, changesAt
		})
		timer.Reset(min(time.Until(due), scale.Cycle))
	}
}

func (p *poll) record(change func(*scale.Reading)) {
	p.mu.Lock()
	change(&p.readings[p.index])
	p.mu.Unlock()
	p.owner.Changed()
}

// take returns a sample or, in its place, why there is none.
func (p *poll) take(ctx context.Context) (sample scale.Sample, failure string) {
	err := p.prepare(ctx)
	if err == nil {
		sample, err = p.readInTime(ctx)
	}
	if err == nil {
		return sample, ""
	}
	p.trustedUntil = time.Time{}
	text := cmp.Or(p.params, &params{trigger: p.spec}).redact(err.Error())
	return scale.Sample{}, strings.TrimRight(fmt.Sprintf("%.500s", steady(text)), ". ")
}

func (p *poll) readInTime(ctx context.Context) (sample scale.Sample, err error) {
	timeout := cmp.Or(p.params.timeout, p.Settings().Triggers.Timeout)
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	// What a source sends is parsed by its client. That must not be able to end Rouse.
	defer func() {
		if crash := recover(); crash != nil {
			err = fmt.Errorf("its client broke down: %v", crash)
		}
	}()
	began := time.Now()
	if sample, err = p.read(ctx, &p.world); err != nil && time.Since(began) >= timeout {
		err = fmt.Errorf("the source did not answer within %v", timeout)
	}
	return sample, err
}

// prepare makes the reader, and makes it again if the credentials have changed.
func (p *poll) prepare(ctx context.Context) error {
	if time.Now().Before(p.trustedUntil) {
		return nil
	}
	lookup, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	c, err := p.credentials(lookup, p.spec)
	if err != nil {
		return err
	}
	if p.params == nil || !reflect.DeepEqual(c, p.params.credentials) {
		p.stopListening()
		if p.read, p.params = build(p.spec, c, field.NewPath("")); p.params.listen != nil && len(p.params.Mistakes()) == 0 {
			var listening context.Context
			listening, p.stopListening = context.WithCancel(ctx)
			go p.keepListening(listening, p.params)
		}
	}
	if mistakes := p.params.Mistakes(); len(mistakes) > 0 {
		return errors.New(strings.TrimLeft(mistakes[0].String(), "[]."))
	}
	p.trustedUntil = time.Now().Add(credentialsLast)
	return nil
}

// keepListening tells of no error, since the polls go to the same source, and make up for a lost push.
func (p *poll) keepListening(ctx context.Context, from *params) {
	for pause := time.Second; ; pause = min(2*pause, 30*time.Second) {
		began := time.Now()
		_ = from.listen(ctx, &p.world, func() {
			select {
			case p.pushes <- struct{}{}:
			default:
			}
		})
		if time.Since(began) > pause {
			pause = time.Second
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}
