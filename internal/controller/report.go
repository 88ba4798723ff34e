package controller

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	v1 "github.com/rouse-dev/rouse/api/serving/v1"
	"github.com/rouse-dev/rouse/internal/verdict"
)

// SetStatus stores next as the status of object, at which status and common point, and tells of a transition.
func SetStatus[S any](ctx context.Context, p *Pass, object client.Object, status *S, common *v1.Status, next S) error {
	if equality.Semantic.DeepEqual(*status, next) {
		return nil
	}
	old := *common
	*status = next
	event, transition := verdict.Transition(&old, common)
	err := p.Write(func(c client.Client) error { return c.Status().Update(ctx, object) })
	if err != nil || !transition {
		return err
	}
	return p.Tell(ctx, object, event)
}

// Tell records an Event about an object. Failing to is logged, since trying again would not repeat it.
func (p *Pass) Tell(ctx context.Context, object client.Object, e verdict.Event) error {
	return p.Write(func(c client.Client) error {
		kind, err := apiutil.GVKForObject(object, c.Scheme())
		if err != nil {
			return err
		}
		now := metav1.NewTime(p.Now())
		event := &corev1.Event{
			// Names that sort by time keep events of the same second in order.
			ObjectMeta: metav1.ObjectMeta{Namespace: object.GetNamespace(), GenerateName: fmt.Sprintf("%.40s.%x", object.GetName(), now.UnixNano())},
			InvolvedObject: corev1.ObjectReference{
				APIVersion: kind.GroupVersion().String(), Kind: kind.Kind,
				Namespace: object.GetNamespace(), Name: object.GetName(), UID: object.GetUID(),
			},
			Type: corev1.EventTypeNormal, Reason: e.Reason, Message: e.Message,
			Source: corev1.EventSource{Component: "rouse"}, FirstTimestamp: now, LastTimestamp: now, Count: 1,
		}
		if e.Warning {
			event.Type = corev1.EventTypeWarning
		}
		if err := c.Create(ctx, event); err != nil && !apierrors.IsForbidden(err) && ctx.Err() == nil {
			p.Log.Error("cannot record an event", "object", client.ObjectKeyFromObject(object), "error", err)
		}
		return nil
	})
}
