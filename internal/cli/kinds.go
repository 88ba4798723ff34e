package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rouse-dev/rouse/api/keda/v1alpha1"
	v1 "github.com/rouse-dev/rouse/api/serving/v1"
	"github.com/rouse-dev/rouse/api/serving/v1beta1"
	"github.com/rouse-dev/rouse/internal/suggest"
)

// kind is one that commands can name.
type kind struct {
	schema.GroupVersionKind
	aliases []string
}

// kinds begins with the default.
var kinds = []kind{
	{v1.GroupVersion.WithKind("Service"), []string{"ksvc", "kservice", "svc"}},
	{v1.GroupVersion.WithKind("Revision"), []string{"rev"}},
	{v1.GroupVersion.WithKind("Route"), []string{"rt"}},
	{v1.GroupVersion.WithKind("Configuration"), []string{"config", "cfg"}},
	{v1beta1.GroupVersion.WithKind("DomainMapping"), []string{"dm"}},
	{v1alpha1.GroupVersion.WithKind("ScaledObject"), []string{"so"}},
	{v1alpha1.GroupVersion.WithKind("ScaledJob"), []string{"sj"}},
	{v1alpha1.GroupVersion.WithKind("TriggerAuthentication"), []string{"ta", "triggerauth"}},
	{appsv1.SchemeGroupVersion.WithKind("Deployment"), []string{"deploy"}},
	{corev1.SchemeGroupVersion.WithKind("Pod"), []string{"po", "instance", "instances"}},
	{corev1.SchemeGroupVersion.WithKind("Event"), []string{"ev"}},
}

const kindsHelp = `
KIND is services (the default), revisions, routes, configurations, domainmappings,
scaledobjects, scaledjobs, triggerauthentications, deployments, pods or events.
For a Service that has a kind's name, write service/NAME.`

func (k kind) plural() string { return strings.ToLower(k.Kind) + "s" }

func kindNamed(word string) (kind, bool) {
	word = strings.ToLower(word)
	for _, k := range kinds {
		if word == k.plural() || word == strings.ToLower(k.Kind) || slices.Contains(k.aliases, word) {
			return k, true
		}
	}
	return kinds[0], false
}

// parseKind reads [KIND] NAME... or KIND/NAME...
func parseKind(args []string) (kind, []string, error) {
	if len(args) == 0 {
		return kinds[0], nil, nil
	}
	first, _, slash := strings.Cut(args[0], "/")
	k, known := kindNamed(first)
	switch {
	case !slash && known:
		return k, args[1:], nil
	case !slash:
		return k, args, nil
	case !known:
		return k, nil, fmt.Errorf("%q is not a kind%s", first, kindsHelp)
	}
	names := make([]string, len(args))
	for i, arg := range args {
		var same bool
		if names[i], same = strings.CutPrefix(arg, first+"/"); !same {
			return k, nil, fmt.Errorf("%q and %q are not of one kind; use a command for each", args[0], arg)
		}
	}
	return k, names, nil
}

// objects gets each of the named objects, and fails if any is missing.
func (s *session) objects(ctx context.Context, k kind, names []string) ([]*unstructured.Unstructured, error) {
	all := make([]*unstructured.Unstructured, len(names))
	for i, name := range names {
		all[i] = &unstructured.Unstructured{}
		all[i].SetGroupVersionKind(k.GroupVersionKind)
		if err := s.Get(ctx, s.key(name), all[i]); apierrors.IsNotFound(err) {
			return nil, s.notFound(ctx, k, name)
		} else if err != nil {
			return nil, err
		}
	}
	return all, nil
}

func (s *session) notFound(ctx context.Context, k kind, name string) error {
	return fmt.Errorf("there is no %s %q in the namespace %s%s", k.Kind, name, s.namespace, suggest.Hint(name, s.names(ctx, k)))
}

// names is for hints and completion, which can do without if listing fails.
func (s *session) names(ctx context.Context, k kind) (names []string) {
	list := k.emptyList()
	_ = s.List(ctx, list, client.InNamespace(s.namespace))
	for _, item := range list.Items {
		names = append(names, item.GetName())
	}
	return names
}

func (k kind) emptyList() *unstructured.UnstructuredList {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(k.GroupVersion().WithKind(k.Kind + "List"))
	return list
}

// completeNames completes the names of Services, or of the kind that the first argument names.
func (t *target) completeNames(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	k, _, _ := parseKind(args)
	s, err := t.connect(cmd)
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return s.names(cmd.Context(), k), cobra.ShellCompDirectiveNoFileComp
}
