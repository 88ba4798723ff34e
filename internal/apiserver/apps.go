package apiserver

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/apiserver/pkg/registry/rest"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

var appsKinds = []*builtinKind{
	{
		group: appsv1.GroupName, name: "Deployment", empty: &appsv1.Deployment{}, emptyList: &appsv1.DeploymentList{},
		shortNames: []string{"deploy"}, categories: []string{"all"}, change: changeSpec,
		columns: []string{"Name", "Ready", "Up-to-date", "Available", "Age"},
		row: func(o runtime.Object) []string {
			d := o.(*appsv1.Deployment)
			return namedRow(o, fmt.Sprintf("%d/%d", d.Status.ReadyReplicas, *d.Spec.Replicas), fmt.Sprint(d.Status.UpdatedReplicas), fmt.Sprint(d.Status.AvailableReplicas))
		},
	},
	{
		// Only Rouse writes these, the spec and the status at once.
		group: appsv1.GroupName, name: "ReplicaSet", empty: &appsv1.ReplicaSet{}, emptyList: &appsv1.ReplicaSetList{},
		shortNames: []string{"rs"}, categories: []string{"all"},
		columns: []string{"Name", "Desired", "Current", "Ready", "Age"},
		row: func(o runtime.Object) []string {
			s := o.(*appsv1.ReplicaSet)
			return namedRow(o, fmt.Sprint(*s.Spec.Replicas), fmt.Sprint(s.Status.Replicas), fmt.Sprint(s.Status.ReadyReplicas))
		},
	},
}

func changeSpec(object, old runtime.Object) {
	d := object.(*appsv1.Deployment)
	if old == nil {
		d.Generation, d.Status = 1, appsv1.DeploymentStatus{}
		return
	}
	was := old.(*appsv1.Deployment)
	if d.Status = was.Status; !equality.Semantic.DeepEqual(d.Spec, was.Spec) {
		d.Generation = was.Generation + 1
	}
}

// changeStatus lets annotations pass too, as Kubernetes does, for the number of the revision.
func changeStatus(object, old runtime.Object) {
	d, was := object.(*appsv1.Deployment), old.(*appsv1.Deployment)
	d.Spec, d.Labels = was.Spec, was.Labels
}

// unwritten is the part of a Deployment that a write does not change, and so does not come to own.
type unwritten string

func (u unwritten) GetResetFields() map[fieldpath.APIVersion]*fieldpath.Set {
	return map[fieldpath.APIVersion]*fieldpath.Set{"apps/v1": fieldpath.NewSet(fieldpath.MakePathOrDie(string(u)))}
}

func addDeploymentParts(resources map[string]rest.Storage) {
	whole := resources["deployments"].(*resource).Store
	status, s := *whole, whole.UpdateStrategy.(strategy)
	s.kind = &builtinKind{change: changeStatus}
	whole.ResetFieldsStrategy, status.UpdateStrategy = unwritten("status"), s
	resources["deployments/status"], resources["deployments/scale"] = &statusPart{unwritten("spec"), &status}, &scalePart{whole}
}

// statusPart serves deployments/status.
type statusPart struct {
	unwritten
	store *registry.Store
}

func (*statusPart) New() runtime.Object { return &appsv1.Deployment{} }
func (*statusPart) Destroy()            {}

func (p *statusPart) Get(ctx context.Context, name string, o *metav1.GetOptions) (runtime.Object, error) {
	return p.store.Get(ctx, name, o)
}

func (p *statusPart) Update(ctx context.Context, name string, update rest.UpdatedObjectInfo, create rest.ValidateObjectFunc,
	validate rest.ValidateObjectUpdateFunc, _ bool, o *metav1.UpdateOptions) (runtime.Object, bool, error) {
	return p.store.Update(ctx, name, update, create, validate, false, o)
}

// scalePart serves deployments/scale.
type scalePart struct{ store *registry.Store }

func (*scalePart) New() runtime.Object { return &autoscalingv1.Scale{} }
func (*scalePart) Destroy()            {}

func (*scalePart) GroupVersionKind(schema.GroupVersion) schema.GroupVersionKind {
	return autoscalingv1.SchemeGroupVersion.WithKind("Scale")
}

func (p *scalePart) Get(ctx context.Context, name string, o *metav1.GetOptions) (runtime.Object, error) {
	object, err := p.store.Get(ctx, name, o)
	if err != nil {
		return nil, err
	}
	return scaleOf(object.(*appsv1.Deployment)), nil
}

func (p *scalePart) Update(ctx context.Context, name string, update rest.UpdatedObjectInfo, _ rest.ValidateObjectFunc,
	_ rest.ValidateObjectUpdateFunc, _ bool, o *metav1.UpdateOptions) (runtime.Object, bool, error) {
	object, _, err := p.store.Update(ctx, name, scaling{update}, rest.ValidateAllObjectFunc, rest.ValidateAllObjectUpdateFunc, false, o)
	if err != nil {
		return nil, false, err
	}
	return scaleOf(object.(*appsv1.Deployment)), false, nil
}

func scaleOf(d *appsv1.Deployment) *autoscalingv1.Scale {
	return &autoscalingv1.Scale{
		ObjectMeta: metav1.ObjectMeta{Namespace: d.Namespace, Name: d.Name, UID: d.UID, ResourceVersion: d.ResourceVersion, CreationTimestamp: d.CreationTimestamp},
		Spec:       autoscalingv1.ScaleSpec{Replicas: *d.Spec.Replicas},
		Status:     autoscalingv1.ScaleStatus{Replicas: d.Status.Replicas, Selector: metav1.FormatLabelSelector(d.Spec.Selector)},
	}
}

// scaling turns a change to a Scale into one to its Deployment, with the ownership of replicas.
type scaling struct{ rest.UpdatedObjectInfo }

func (s scaling) UpdatedObject(ctx context.Context, old runtime.Object) (_ runtime.Object, err error) {
	d := old.(*appsv1.Deployment).DeepCopy()
	owners := managedfields.NewScaleHandler(d.ManagedFields, appsv1.SchemeGroupVersion,
		managedfields.ResourcePathMappings{"apps/v1": fieldpath.MakePathOrDie("spec", "replicas")})
	was := scaleOf(d)
	if was.ManagedFields, err = owners.ToSubresource(); err != nil {
		return nil, err
	}
	updated, err := s.UpdatedObjectInfo.UpdatedObject(ctx, was)
	if err != nil {
		return nil, err
	}
	scale := updated.(*autoscalingv1.Scale)
	if scale.Spec.Replicas < 0 {
		return nil, apierrors.NewBadRequest("replicas cannot be less than 0")
	}
	d.Spec.Replicas, d.ResourceVersion = &scale.Spec.Replicas, scale.ResourceVersion
	d.ManagedFields, err = owners.ToParent(scale.ManagedFields)
	return d, err
}
