package route

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rouse-dev/rouse/api/serving"
	v1 "github.com/rouse-dev/rouse/api/serving/v1"
	"github.com/rouse-dev/rouse/internal/controller"
	"github.com/rouse-dev/rouse/internal/verdict"
)

// privateGateway is the core Service for the listener that serves cluster-local hosts.
const privateGateway = "rouse-private." + serving.SystemNamespace + "." + serving.ClusterDomain

// addresses are, by name, the core Services that a Route and its tags need on a cluster. One that is missing is nil.
type addresses map[string]*corev1.Service

// private reports whether the user has labelled one as cluster-local.
func (a addresses) private(r *v1.Route, name string) bool {
	s := a[name]
	return s != nil && metav1.IsControlledBy(s, r) && s.Labels[serving.VisibilityLabel] == serving.ClusterLocal
}

// keep makes each an alias of the private listener, and deletes those of tags that are gone. It notes in s what it could not do.
func (a addresses) keep(ctx context.Context, p *controller.Pass, r *v1.Route, s *verdict.Serving) error {
	for _, name := range slices.Sorted(maps.Keys(a)) {
		var err error
		switch old := a[name]; {
		case old == nil:
			err = p.Create(ctx, alias(r, &corev1.Service{ObjectMeta: metav1.ObjectMeta{
				Namespace: r.Namespace, Name: name, OwnerReferences: controller.OwnedBy("Route", r),
			}}))
		case verdict.Leftover(old, r):
			s.Pending = fmt.Sprintf("Waiting for an earlier core Service %s to be removed.", name)
		case !metav1.IsControlledBy(old, r):
			s.Unserved = fmt.Sprintf("There is already a core Service %s that is not this Route's; delete it, or choose another name.", name)
		default:
			if next := alias(r, old.DeepCopy()); !equality.Semantic.DeepEqual(next, old) {
				err = p.Update(ctx, next)
			}
		}
		if controller.Refused(err) {
			s.Pending = fmt.Sprintf("Its core Service cannot be made: %v.", err)
		} else if err != nil {
			return err
		}
	}
	var owned corev1.ServiceList
	if err := p.Cache.List(ctx, &owned, controller.ToOwner(r.UID).In(r.Namespace)); err != nil {
		return err
	}
	for i := range owned.Items {
		if _, needed := a[owned.Items[i].Name]; !needed {
			if err := p.Delete(ctx, &owned.Items[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

// alias only adds to the metadata: Knative's specification asks for that, and other controllers put their own there.
func alias(r *v1.Route, s *corev1.Service) *corev1.Service {
	s.Labels = merged(s.Labels, controller.With(r.Labels, map[string]string{serving.RouteLabel: r.Name, serving.VisibilityLabel: ""}))
	s.Annotations = merged(s.Annotations, controller.With(r.Annotations, map[string]string{corev1.LastAppliedConfigAnnotation: ""}))
	if s.Spec.ExternalName != privateGateway {
		s.Spec = corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: privateGateway, Ports: []corev1.ServicePort{{Name: "http", Port: 80}}}
	}
	return s
}

func merged(base, more map[string]string) map[string]string {
	all := controller.With(base, nil)
	maps.Copy(all, more)
	return all
}
