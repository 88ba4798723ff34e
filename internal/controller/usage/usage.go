// Package usage sets the floor of each revision of the hpa class by the cpu or memory that its Pods use.
package usage

import (
	"context"
	"fmt"
	"math"
	"sync"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rouse-dev/rouse/api/keda/v1alpha1"
	"github.com/rouse-dev/rouse/api/serving"
	v1 "github.com/rouse-dev/rouse/api/serving/v1"
	"github.com/rouse-dev/rouse/internal/controller"
	"github.com/rouse-dev/rouse/internal/pool"
	"github.com/rouse-dev/rouse/internal/scale"
	"github.com/rouse-dev/rouse/internal/trigger"
	"github.com/rouse-dev/rouse/internal/verdict"
)

// Controller reconciles revisions.
type Controller struct {
	Poller   *trigger.Poller
	Fleet    *pool.Fleet
	Settings func() *serving.Settings
	// Runs says whether a revision is this replica's, and Changed is told when the floor of one has.
	Runs    func(context.Context, controller.Key) bool
	Changed func(controller.Key)

	trigger controller.Trigger
	loops   sync.Map // controller.Key to *loop, which only that key's pass uses
	floors  sync.Map // controller.Key to int
}

type loop struct {
	uid     types.UID
	usage   serving.Usage
	gauge   *trigger.Set
	history scale.History
	failure string
}

// Register starts the controller with m.
func (c *Controller) Register(m *controller.Manager) error {
	return controller.RegisterFor(m, "usage", 1, c.Runs, c.reconcile, &c.trigger, m.Again(&v1.RevisionList{}), controller.On(m, &v1.Revision{}, controller.OwnKey))
}

// Floor returns a revision's, or 0.
func (c *Controller) Floor(key controller.Key) int {
	found, _ := c.floors.Load(key)
	floor, _ := found.(int)
	return floor
}

func (c *Controller) reconcile(ctx context.Context, p *controller.Pass, key controller.Key) (time.Duration, error) {
	r, err := controller.Read[v1.Revision](ctx, p.Cache, key)
	if err != nil {
		return 0, err
	}
	var options serving.RevisionOptions
	facts := c.Fleet.Facts(key)
	if r != nil && !p.Follows() && facts.Desired > 0 {
		options, _ = c.Settings().RevisionOptions(nil, r.Annotations)
	}
	usage := options.Scaling.Usage
	found, running := c.loops.Load(key)
	l, _ := found.(*loop)
	if running && (l.usage != usage || l.uid != r.UID) {
		l.gauge.Stop()
		c.loops.Delete(key)
		c.floors.Delete(key)
		c.Changed(key)
		l = nil
	}
	if usage.Resource == "" {
		return 0, nil
	}
	target := trigger.Target{Replicas: facts.Desired, Ready: facts.Ready, Selector: labels.SelectorFromSet(labels.Set{serving.RevisionUIDLabel: string(r.UID)})}
	if l == nil {
		owner := trigger.Owner{Kind: "Revision", NamespacedName: key, Triggers: asTriggers(usage), Interval: scale.Cycle, Changed: func() { c.trigger.Add(0, key) }}
		l = &loop{uid: r.UID, usage: usage, gauge: c.Poller.Start(owner, target)}
		c.loops.Store(key, l)
	}
	l.gauge.See(target)
	reading := l.gauge.Readings()[0]
	// With no value the floor stays. The count itself would hold on to what a burst of requests has added.
	current := max(c.Floor(key), 1)
	if len(reading.Measures) > 0 {
		current = facts.Desired
	}
	count := scale.ByUsage(&options.Scaling, reading, current, l.history, p.Now())
	if l.history = count.History; count.Desired != c.Floor(key) {
		c.floors.Store(key, count.Desired)
		c.Changed(key)
	}
	if was := l.failure; reading.Failure != was {
		if l.failure = reading.Failure; l.failure != "" {
			p.Act()
			return 0, p.Tell(ctx, r, verdict.Event{Warning: true, Reason: "NoMetrics", Message: "It cannot scale on " + usage.Resource + ": " + l.failure + "."})
		}
	}
	return 0, nil
}

func asTriggers(u serving.Usage) []v1alpha1.Trigger {
	t := v1alpha1.Trigger{Type: u.Resource, MetricType: autoscalingv2.UtilizationMetricType, Metadata: map[string]string{"value": fmt.Sprint(int(math.Ceil(u.Target)))}}
	if u.Resource == "memory" {
		t.MetricType, t.Metadata["value"] = autoscalingv2.AverageValueMetricType, t.Metadata["value"]+"Mi"
	}
	return []v1alpha1.Trigger{t}
}
