package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rouse-dev/rouse/api/keda"
	"github.com/rouse-dev/rouse/api/serving"
	v1 "github.com/rouse-dev/rouse/api/serving/v1"
	"github.com/rouse-dev/rouse/internal/admission"
	"github.com/rouse-dev/rouse/internal/manifest"
)

// change is a document to apply, and the object that it replaces, if any.
type change struct {
	*manifest.Document
	old *unstructured.Unstructured
}

// inApplyOrder puts what is referred to before what refers to it.
func inApplyOrder(documents []*manifest.Document) []*manifest.Document {
	return slices.SortedStableFunc(slices.Values(documents), func(a, b *manifest.Document) int { return applyRank(a) - applyRank(b) })
}

func applyRank(d *manifest.Document) int {
	if d.GetKind() == "Namespace" {
		return -1
	}
	if group := d.GroupVersionKind().Group; group != serving.GroupName && group != keda.GroupName && group != appsv1.GroupName {
		return 0
	}
	return 1 + slices.Index([]string{"Deployment", "StatefulSet", "Configuration", "Service", "Route", "DomainMapping", "ScaledObject", "ScaledJob"}, d.GetKind())
}

// checker looks for whatever would refuse any of a set of documents.
type checker struct {
	*session
	settings    *serving.Settings
	newSettings bool            // the documents change them, so the server would judge by the wrong ones
	unsure      bool            // the user may not read the settings, so only the server can judge
	namespaces  map[string]bool // those that the documents make
	seen        map[string]*manifest.Document
}

// check prints every finding. Unless one is a mistake, it returns the changes in the order to make them.
func (s *session) check(ctx context.Context, documents []*manifest.Document) ([]change, error) {
	var configMaps corev1.ConfigMapList
	err := s.List(ctx, &configMaps, client.InNamespace(serving.SystemNamespace))
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, err
	}
	k := checker{session: s, settings: serving.SettingsFrom(s.isCluster(), configMaps.Items), unsure: err != nil, namespaces: map[string]bool{}, seen: map[string]*manifest.Document{}}
	k.newSettings = layOver(k.settings, documents)

	var changes []change
	mistakes := 0
	for _, d := range inApplyOrder(documents) {
		if owner := metav1.GetControllerOf(d); owner != nil && owner.APIVersion == v1.GroupVersion.String() {
			fmt.Fprintf(s.log, "%s: skipped %v, which its %s makes\n", d.Position(""), d, owner.Kind)
			continue
		}
		c := change{Document: d}
		findings, err := k.examine(ctx, &c)
		if err != nil {
			return nil, err
		}
		changes, mistakes = append(changes, c), mistakes+report(s.log, d, findings)
	}
	if mistakes > 0 {
		return nil, fmt.Errorf("found %s; nothing was applied", plural(mistakes, "mistake"))
	}
	return changes, nil
}

func mistake(path, format string, args ...any) serving.Findings {
	return serving.Findings{{Path: path, Message: fmt.Sprintf(format, args...)}}
}

func (k *checker) examine(ctx context.Context, c *change) (findings serving.Findings, err error) {
	kind := c.GroupVersionKind()
	identity := fmt.Sprint(kind.GroupKind(), client.ObjectKeyFromObject(c))
	if first := k.seen[identity]; first != nil && c.GetName() != "" {
		return mistake("metadata.name", "is also at %s; remove one", first.Position("metadata.name")), nil
	}
	k.seen[identity] = c.Document

	old := &unstructured.Unstructured{}
	old.SetGroupVersionKind(kind)
	// If this fails for a reason that matters, so does the dry run, and that reports it.
	if c.GetName() != "" && k.Get(ctx, client.ObjectKeyFromObject(c), old) == nil {
		c.old = old
	}
	if admission.Ours(kind, k.settings) {
		_, findings = admission.Review(admission.Request{Object: c.Unstructured, Old: c.old, Settings: k.settings})
		if k.unsure {
			findings = findings.Warnings()
		}
	}
	if c.old != nil && c.old.GetDeletionTimestamp() != nil {
		findings = append(findings, mistake("metadata.name", "is being deleted; wait until it is gone")...)
	}
	if c.GetKind() == "Namespace" && c.old == nil {
		k.namespaces[c.GetName()] = true
	}
	if len(findings.Mistakes()) > 0 {
		return findings, nil
	}
	refusals, err := k.dryRun(ctx, c.Document)
	return append(findings, refusals...), err
}

// dryRun asks the server, and passes over the refusals that applying the earlier documents will end.
func (k *checker) dryRun(ctx context.Context, d *manifest.Document) (serving.Findings, error) {
	_, err := k.write(ctx, d, true)
	refusal, refused := errors.AsType[*apierrors.StatusError](err)
	switch {
	case meta.IsNoMatchError(err) && d.GroupVersionKind().Group != serving.GroupName:
		return mistake("kind", "this server does not serve %s %s; remove it, or apply it elsewhere", d.GetAPIVersion(), d.GetKind()), nil
	case !refused || apierrors.IsUnauthorized(err):
		return nil, err
	case refusal.ErrStatus.Code >= http.StatusInternalServerError || apierrors.IsTooManyRequests(err):
		return nil, fmt.Errorf("the server could not check %s, so nothing was applied; try again: %w", d, err)
	case apierrors.IsNotFound(err) && k.namespaces[d.GetNamespace()]:
		return nil, nil
	case apierrors.IsNotFound(err):
		return mistake("metadata.namespace", "there is no namespace %q; add a Namespace to the manifest, or make it with kubectl", d.GetNamespace()), nil
	case apierrors.IsInvalid(err) && k.newSettings && d.GroupVersionKind().Group == serving.GroupName:
		return nil, nil
	case apierrors.IsInvalid(err) && refusal.ErrStatus.Details != nil && len(refusal.ErrStatus.Details.Causes) > 0:
		var findings serving.Findings
		for _, cause := range refusal.ErrStatus.Details.Causes {
			findings = append(findings, mistake(cause.Field, "%s", cause.Message)...)
		}
		return findings, nil
	}
	return mistake("metadata.name", "the server refuses it: %v", err), nil
}
