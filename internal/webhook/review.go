// Package webhook puts the rules of package admission, and the care for evicted Pods, before a cluster's API server.
package webhook

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	hook "sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/rouse-dev/rouse/api/keda"
	"github.com/rouse-dev/rouse/api/serving"
	"github.com/rouse-dev/rouse/internal/admission"
	"github.com/rouse-dev/rouse/internal/controller"
)

// Hooks are the webhooks that the chart registers.
type Hooks struct {
	// Live is for settings, so that a write may rely on the one just before it, and for budgets. Cache is for Pods.
	Live, Cache client.Reader
	// Cordon is that of the fleet that has the Pod.
	Cordon func(ctx context.Context, pod controller.Key) (busy bool, err error)
	Gate   admission.Gate
	// Scales is false while KEDA itself runs, whose objects are then none of Rouse's business.
	Scales func() bool
}

// Handler serves them.
func (h *Hooks) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /review", &hook.Webhook{Handler: hook.HandlerFunc(h.review)})
	mux.Handle("POST /evict", &hook.Webhook{Handler: hook.HandlerFunc(h.evict)})
	return mux
}

func refuse(err *apierrors.StatusError) (response hook.Response) {
	response.Result = &err.ErrStatus
	return response
}

func decode(raw runtime.RawExtension) (*unstructured.Unstructured, error) {
	if raw.Raw == nil {
		return nil, nil
	}
	object := &unstructured.Unstructured{}
	return object, object.UnmarshalJSON(raw.Raw)
}

func (h *Hooks) review(ctx context.Context, r hook.Request) hook.Response {
	request := admission.Request{User: r.UserInfo.Username}
	var err error
	if request.Object, err = decode(r.Object); err == nil {
		request.Old, err = decode(r.OldObject)
	}
	if err != nil || request.Object == nil {
		return hook.Errored(http.StatusBadRequest, fmt.Errorf("the object cannot be read: %w", err))
	}
	kind := request.Object.GroupVersionKind()
	if kind.Group == keda.GroupName && !h.Scales() {
		return hook.Allowed("")
	}
	stored, findings := request.Object, serving.Findings(nil)
	if admission.Ours(kind, &serving.Settings{OnCluster: true}) {
		var configMaps corev1.ConfigMapList
		if err := h.Live.List(ctx, &configMaps, client.InNamespace(serving.SystemNamespace)); err != nil {
			return hook.Errored(http.StatusInternalServerError, fmt.Errorf("the settings cannot be read: %w", err))
		}
		request.Settings = serving.SettingsFrom(true, configMaps.Items)
		stored, findings = admission.Review(request)
	}
	if len(findings.Mistakes()) == 0 {
		findings = append(findings, h.Gate(ctx, stored, request.Old, ptr.Deref(r.DryRun, false))...)
	}
	var warnings []string
	for _, finding := range findings.Warnings() {
		warnings = append(warnings, finding.String())
	}
	if mistakes := findings.Mistakes(); len(mistakes) > 0 {
		return refuse(admission.Refusal(kind.GroupKind(), r.Name, mistakes)).WithWarnings(warnings...)
	}
	text, err := json.Marshal(stored)
	if err != nil {
		return hook.Errored(http.StatusInternalServerError, err)
	}
	return hook.PatchResponseFromRaw(r.Object.Raw, text).WithWarnings(warnings...)
}
