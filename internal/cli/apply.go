package cli

import (
	"context"
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/csaupgrade"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rouse-dev/rouse/api/serving"
	v1 "github.com/rouse-dev/rouse/api/serving/v1"
	"github.com/rouse-dev/rouse/internal/controller"
	"github.com/rouse-dev/rouse/internal/manifest"
)

func applyCommand() *cobra.Command {
	var (
		t      target
		f      files
		w      waiting
		dryRun bool
	)
	cmd := &cobra.Command{
		Use:   "apply -f FILE|DIR|-",
		Short: "Apply manifests, and wait until they serve",
		Long: `Apply manifests, and wait until they serve. If any object has a mistake, none is applied.
Applying a failed Service again, unchanged, retries it.
` + exitCodesHelp,
		Args: expectArgs(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, err := t.connectToChange(cmd)
			if err != nil {
				return err
			}
			documents, err := f.read(cmd, t.namespace, s.namespace)
			if err != nil {
				return err
			}
			if dryRun {
				changes, err := s.check(cmd.Context(), documents)
				if err == nil {
					fmt.Fprintf(s.out, "The server would accept %s; nothing was applied.\n", plural(len(changes), "object"))
				}
				return err
			}
			applied, err := s.apply(cmd.Context(), documents)
			if err != nil {
				return err
			}
			return w.finish(cmd.Context(), s, applied...)
		},
	}
	t.addFlags(cmd)
	f.addFlags(cmd, "what to apply")
	w.addFlags(cmd)
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "check everything with the server, and apply nothing")
	return cmd
}

// apply stores all documents or, if any is refused, none. It returns the objects that have a verdict to wait for.
func (s *session) apply(ctx context.Context, documents []*manifest.Document) (awaited []client.Object, err error) {
	changes, err := s.check(ctx, documents)
	if err != nil {
		return nil, err
	}
	for i, c := range changes {
		stored, outcome, err := s.store(ctx, c)
		if err != nil {
			return nil, fmt.Errorf("%v was not applied, nor the %d after it: %w", c, len(changes)-i-1, err)
		}
		fmt.Fprintf(s.out, "%s/%s %s\n", strings.ToLower(stored.GetKind()), stored.GetName(), outcome)
		if hasVerdict(stored.GroupVersionKind().GroupKind()) {
			awaited = append(awaited, stored)
		}
	}
	return withoutProven(awaited), nil
}

func (s *session) store(ctx context.Context, c change) (stored *unstructured.Unstructured, outcome string, err error) {
	if c.old != nil {
		if c.old, err = s.takeOver(ctx, c.old); err != nil {
			return nil, "", err
		}
	}
	if stored, err = s.write(ctx, c.Document, false); err != nil || c.old == nil {
		return stored, "created", err
	}
	failed := stored.GroupVersionKind().Group == serving.GroupName && statusOf(c.old).Condition(v1.Ready).IsFalse()
	if failed && templateOf(stored) != nil && equality.Semantic.DeepEqual(templateOf(stored), templateOf(c.old)) {
		return stored, "had failed, and is tried again", s.requestRetry(ctx, stored)
	}
	if equality.Semantic.DeepEqual(authored(stored), authored(c.old)) {
		return stored, "unchanged", nil
	}
	return stored, "configured", nil
}

// authored is an object without what the server changes by itself.
func authored(object *unstructured.Unstructured) *unstructured.Unstructured {
	object = object.DeepCopy()
	delete(object.Object, "status")
	object.SetManagedFields(nil)
	object.SetResourceVersion("")
	return object
}

func (s *session) write(ctx context.Context, d *manifest.Document, dryRun bool) (*unstructured.Unstructured, error) {
	object, c := d.DeepCopy(), client.WithFieldOwner(s, fieldManager)
	if dryRun {
		c = client.NewDryRunClient(c)
	}
	encodeStringData(object)
	if object.GetName() == "" {
		return object, c.Create(ctx, object, client.FieldValidation(metav1.FieldValidationStrict))
	}
	return object, c.Apply(ctx, client.ApplyConfigurationFromUnstructured(object), client.ForceOwnership)
}

// encodeStringData moves a Secret's stringData to data. The server would do so too, but only
// after noting who owns what, and so would never remove a key that the manifest has lost.
func encodeStringData(object *unstructured.Unstructured) {
	if object.GroupVersionKind() != corev1.SchemeGroupVersion.WithKind("Secret") {
		return
	}
	// Admission has checked the types. An entry with no value is left to the server.
	if text, found, _ := unstructured.NestedStringMap(object.Object, "stringData"); found {
		data, _, _ := unstructured.NestedStringMap(object.Object, "data")
		data = controller.With(data, nil)
		for key, value := range text {
			data[key] = base64.StdEncoding.EncodeToString([]byte(value))
		}
		delete(object.Object, "stringData")
		_ = unstructured.SetNestedStringMap(object.Object, data, "data") // a top-level field can always be set
	}
}

// takeOver makes the fields that kubectl apply, rouse deploy or rouse rollback set ours,
// so that one which the manifest no longer has is removed. It returns the object as it now is.
func (s *session) takeOver(ctx context.Context, object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	return object, retry.RetryOnConflict(patiently, func() error {
		if err := s.Get(ctx, client.ObjectKeyFromObject(object), object); err != nil {
			return err
		}
		patch, err := csaupgrade.UpgradeManagedFieldsPatch(object, sets.New("kubectl-client-side-apply", fieldManager), fieldManager)
		if patch == nil {
			return err
		}
		return s.Patch(ctx, object, client.RawPatch(types.JSONPatchType, patch))
	})
}
