package apiserver

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/meta/table"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/rouse-dev/rouse/internal/admission"
)

// NamespaceFinalizer holds a deleted namespace until it is empty.
const NamespaceFinalizer = "rouse.dev/contents"

// builtinKind is all that sets one of Kubernetes' own kinds apart.
type builtinKind struct {
	group, name      string
	empty, emptyList runtime.Object
	clusterScoped    bool
	shortNames       []string
	categories       []string
	lifetime         time.Duration // 0 keeps objects until they are deleted
	prepare          func(runtime.Object)
	// change takes the place of prepare. old is nil for a new object.
	change  func(object, old runtime.Object)
	fields  func(runtime.Object) fields.Set
	columns []string
	row     func(runtime.Object) []string
}

var coreKinds = []*builtinKind{
	{
		name: "Namespace", empty: &corev1.Namespace{}, emptyList: &corev1.NamespaceList{}, shortNames: []string{"ns"},
		clusterScoped: true,
		prepare:       func(o runtime.Object) { prepareNamespace(o.(*corev1.Namespace)) },
		fields:        func(o runtime.Object) fields.Set { return fields.Set{"status.phase": phase(o.(*corev1.Namespace))} },
		columns:       []string{"Name", "Status", "Age"},
		row:           func(o runtime.Object) []string { return namedRow(o, phase(o.(*corev1.Namespace))) },
	},
	{
		name: "ConfigMap", empty: &corev1.ConfigMap{}, emptyList: &corev1.ConfigMapList{}, shortNames: []string{"cm"},
		columns: []string{"Name", "Data", "Age"},
		row: func(o runtime.Object) []string {
			c := o.(*corev1.ConfigMap)
			return namedRow(o, strconv.Itoa(len(c.Data)+len(c.BinaryData)))
		},
	},
	{
		name: "Secret", empty: &corev1.Secret{}, emptyList: &corev1.SecretList{},
		prepare: func(o runtime.Object) {
			s := o.(*corev1.Secret)
			s.Data, s.StringData, s.Type = admission.SecretData(s), nil, cmp.Or(s.Type, corev1.SecretTypeOpaque)
		},
		fields:  func(o runtime.Object) fields.Set { return fields.Set{"type": string(o.(*corev1.Secret).Type)} },
		columns: []string{"Name", "Type", "Data", "Age"},
		row: func(o runtime.Object) []string {
			s := o.(*corev1.Secret)
			return namedRow(o, string(s.Type), strconv.Itoa(len(s.Data)))
		},
	},
	{
		name: "PersistentVolumeClaim", empty: &corev1.PersistentVolumeClaim{}, emptyList: &corev1.PersistentVolumeClaimList{}, shortNames: []string{"pvc"},
		// Its folder is made when it is first mounted.
		prepare: func(o runtime.Object) {
			o.(*corev1.PersistentVolumeClaim).Status = corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound}
		},
		columns: []string{"Name", "Status", "Age"},
		row:     func(o runtime.Object) []string { return namedRow(o, string(corev1.ClaimBound)) },
	},
	{
		name: "Event", empty: &corev1.Event{}, emptyList: &corev1.EventList{}, shortNames: []string{"ev"},
		lifetime: time.Hour,
		fields:   func(o runtime.Object) fields.Set { return eventFields(o.(*corev1.Event)) },
		columns:  []string{"Last Seen", "Type", "Reason", "Object", "Message"},
		row: func(o runtime.Object) []string {
			e := o.(*corev1.Event)
			about := strings.ToLower(e.InvolvedObject.Kind) + "/" + e.InvolvedObject.Name
			return []string{table.ConvertToHumanReadableDateType(e.LastTimestamp), e.Type, e.Reason, about, e.Message}
		},
	},
	{
		name: "Pod", empty: &corev1.Pod{}, emptyList: &corev1.PodList{}, shortNames: []string{"po"}, categories: []string{"all"},
		fields: func(o runtime.Object) fields.Set {
			p := o.(*corev1.Pod)
			return fields.Set{"status.phase": string(p.Status.Phase), "spec.nodeName": p.Spec.NodeName}
		},
		columns: []string{"Name", "Ready", "Status", "Restarts", "Age"},
		row:     func(o runtime.Object) []string { return podRow(o.(*corev1.Pod)) },
	},
}

func prepareNamespace(n *corev1.Namespace) {
	metav1.SetMetaDataLabel(&n.ObjectMeta, corev1.LabelMetadataName, n.Name)
	n.Status.Phase = corev1.NamespacePhase(phase(n))
	if n.DeletionTimestamp == nil && !slices.Contains(n.Finalizers, NamespaceFinalizer) {
		n.Finalizers = append(n.Finalizers, NamespaceFinalizer)
	}
}

func phase(n *corev1.Namespace) string {
	if n.DeletionTimestamp != nil {
		return string(corev1.NamespaceTerminating)
	}
	return string(corev1.NamespaceActive)
}

func eventFields(e *corev1.Event) fields.Set {
	about := &e.InvolvedObject
	return fields.Set{
		"involvedObject.apiVersion": about.APIVersion, "involvedObject.kind": about.Kind,
		"involvedObject.namespace": about.Namespace, "involvedObject.name": about.Name, "involvedObject.uid": string(about.UID),
		"reason": e.Reason, "type": e.Type, "source": e.Source.Component,
	}
}

// podRow shows no restarts because an instance is replaced, never restarted.
func podRow(p *corev1.Pod) []string {
	ready, status := "0/1", string(p.Status.Phase)
	if len(p.Status.ContainerStatuses) > 0 && p.Status.ContainerStatuses[0].Ready {
		ready = "1/1"
	}
	if p.DeletionTimestamp != nil {
		status = "Terminating"
	}
	return namedRow(p, ready, status, "0")
}

// namedRow puts an object's name before the cells and its age after them.
func namedRow(object runtime.Object, cells ...string) []string {
	m := object.(metav1.Object)
	return slices.Concat([]string{m.GetName()}, cells, []string{table.ConvertToHumanReadableDateType(m.GetCreationTimestamp())})
}

// ConvertToTable makes what kubectl get prints.
func (k *builtinKind) ConvertToTable(_ context.Context, object, _ runtime.Object) (*metav1.Table, error) {
	result := &metav1.Table{}
	for _, column := range k.columns {
		definition := metav1.TableColumnDefinition{Name: column, Type: "string"}
		if column == "Name" {
			definition.Format = "name"
		}
		result.ColumnDefinitions = append(result.ColumnDefinitions, definition)
	}
	addRow := func(item runtime.Object) error {
		row := metav1.TableRow{Object: runtime.RawExtension{Object: item}}
		for _, cell := range k.row(item) {
			row.Cells = append(row.Cells, cell)
		}
		result.Rows = append(result.Rows, row)
		return nil
	}
	if list, err := meta.ListAccessor(object); err == nil {
		result.ResourceVersion, result.Continue = list.GetResourceVersion(), list.GetContinue()
		return result, meta.EachListItem(object, addRow)
	}
	result.ResourceVersion = object.(metav1.Object).GetResourceVersion()
	return result, addRow(object)
}
