// Package informer passes on what a cache sees, with no queue between.
package informer

import (
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
)

// Follow calls see with each change, in order. old is nil for an object that is new to the cache, and next for one that is gone.
func Follow[T any](informer cache.Informer, see func(old, next *T)) (toolscache.ResourceEventHandlerRegistration, error) {
	// any is the informer's.
	return informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(next any) { see(nil, next.(*T)) },
		UpdateFunc: func(old, next any) { see(old.(*T), next.(*T)) },
		DeleteFunc: func(old any) {
			if missed, is := old.(toolscache.DeletedFinalStateUnknown); is {
				old = missed.Obj
			}
			if last, known := old.(*T); known {
				see(last, nil)
			}
		},
	})
}
