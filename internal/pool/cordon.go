package pool

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/rouse-dev/rouse/internal/runtime"
)

// cordonTime outlasts the pause between two tries at an eviction.
const cordonTime = 15 * time.Second

// Cordon gives an instance no more requests for a while, and reports whether it still has any.
// Another takes its place if one is needed. Its error is an Elsewhere.
func (f *Fleet) Cordon(instance types.NamespacedName) (busy bool, err error) {
	revision, _, _ := runtime.ParseInstanceName(instance.Name)
	f.inspect(types.NamespacedName{Namespace: instance.Namespace, Name: revision}, func(p *Pool, now time.Time) {
		if err = p.ownership(); err != nil {
			return
		}
		for _, in := range p.instances {
			if in.name != instance.Name {
				continue
			}
			if busy, in.recallable = in.load > 0, false; in.state <= cordoned {
				in.cordonEnds = now.Add(cordonTime)
				p.enter(in, cordoned)
			}
		}
		p.adjust(now)
	})
	return busy, err
}

// liftCordons takes back the instances that were not evicted after all.
func (p *Pool) liftCordons(now time.Time) {
	for _, in := range p.instances {
		if in.state != cordoned {
			continue
		}
		if now.Before(in.cordonEnds) {
			p.wakeAt(in.cordonEnds, now)
		} else {
			p.recheck(in)
		}
	}
}
