package controller

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"
)

// Trigger is a source for events that do not come from the API server. The zero Trigger is ready for use.
type Trigger struct {
	mu    sync.Mutex
	queue workqueue.TypedRateLimitingInterface[Key]
	// early has the keys that came before its controller started. One may be of an object that has yet to be made.
	early sets.Set[Key]
}

// Start implements source.TypedSource.
func (t *Trigger) Start(_ context.Context, queue workqueue.TypedRateLimitingInterface[Key]) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for key := range t.early {
		queue.Add(key)
	}
	t.queue, t.early = queue, nil
	return nil
}

// Add has keys reconciled within delay.
func (t *Trigger) Add(delay time.Duration, keys ...Key) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.queue == nil {
		if t.early == nil {
			t.early = sets.New[Key]()
		}
		t.early.Insert(keys...)
		return
	}
	for _, key := range keys {
		t.queue.AddAfter(key, delay)
	}
}
