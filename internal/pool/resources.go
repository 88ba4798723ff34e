package pool

import (
	"fmt"
	"math"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	v1 "github.com/rouse-dev/rouse/api/serving/v1"
)

// Resource is one kind of room on a machine.
type Resource int

// The resources. Memory is in bytes.
const (
	Instances Resource = iota
	Memory
	GPUs
	resourceCount
)

// Room is an amount of each.
type Room [resourceCount]int64

// Unbounded is the room of a cluster, whose scheduler is the judge.
var Unbounded = Room{math.MaxInt64, math.MaxInt64, math.MaxInt64}

func (r Room) plus(times int64, other Room) Room {
	for i := range r {
		r[i] += times * other[i]
	}
	return r
}

// lacks returns a resource of which r has less than is needed.
func (r Room) lacks(needs Room) (Resource, bool) {
	for i := range r {
		if needs[i] > 0 && needs[i] > r[i] {
			return Resource(i), true
		}
	}
	return 0, false
}

const noSurgeHint = `or set rouse.dev/surge: "false" to replace instances one at a time`

// explain says why there is no room, when the machine has total of the resource.
func (r Resource) explain(total, needed int64) string {
	size := func(bytes int64) string { return resource.NewQuantity(bytes>>20<<20, resource.BinarySI).String() }
	switch {
	case r == Instances:
		return fmt.Sprintf("there is no room: all %d instances that --max-instances allows are in use; raise it, %s", total, noSurgeHint)
	case r == GPUs && needed > total:
		return fmt.Sprintf("there is no room: an instance needs %d of nvidia.com/gpu, and --gpus is %d", needed, total)
	case r == GPUs:
		return fmt.Sprintf("there is no room: too few of the %d GPUs are free; stop what has them, %s", total, noSurgeHint)
	case needed > total:
		return fmt.Sprintf("there is no room: an instance requests %s of memory, and --max-memory is %s", size(needed), size(total))
	}
	return fmt.Sprintf("there is no room: other instances have requested too much of the %s that --max-memory allows; request less, %s", size(total), noSurgeHint)
}

// SetRoom says how much of a resource the machine has.
func (f *Fleet) SetRoom(r Resource, total int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.room[r] = total
	f.rebalanceSoon()
}

// Needs adds up an instance's requests as Kubernetes does: init containers run one at a time, and a limit stands in for a request.
func Needs(spec *v1.RevisionSpec) (room Room) {
	if spec.IsProcess() {
		return room
	}
	for kind, name := range map[Resource]corev1.ResourceName{Memory: corev1.ResourceMemory, GPUs: v1.GPU} {
		request := func(c *corev1.Container) int64 {
			amount, requested := c.Resources.Requests[name]
			if !requested || name == v1.GPU {
				amount = c.Resources.Limits[name]
			}
			return amount.Value()
		}
		for i := range spec.Containers {
			room[kind] += request(&spec.Containers[i])
		}
		for i := range spec.InitContainers {
			room[kind] = max(room[kind], request(&spec.InitContainers[i]))
		}
	}
	return room
}
