package controller

import (
	"testing"

	"k8s.io/client-go/util/workqueue"
)

func TestATriggerLosesNoKeyThatComesEarly(t *testing.T) {
	var trigger Trigger
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[Key]())
	defer queue.ShutDown()
	trigger.Add(0, Key{Name: "early"})
	if err := trigger.Start(t.Context(), queue); err != nil {
		t.Fatal(err)
	}
	if trigger.Add(0, Key{Name: "late"}); queue.Len() != 2 {
		t.Errorf("the queue has %d keys", queue.Len())
	}
}
