package trigger

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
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
