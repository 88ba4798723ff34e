package cli

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rouse-dev/rouse/api/serving"
	"github.com/rouse-dev/rouse/internal/controller/certificate"
	"github.com/rouse-dev/rouse/internal/controller/token"
)

func uninstallCommand() *cobra.Command {
	t, w := target{clusterOnly: true}, waiting{wait: true}
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "Remove Rouse from a cluster, and keep all that users have stored",
		Long:  "Remove Rouse from a cluster. The CRDs, their objects, the running Pods of those, and the settings in " + serving.SystemNamespace + " stay.",
		Args:  expectArgs(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, _, err := t.connectToInstallation(cmd)
			if err != nil {
				return err
			}
			objects, err := (&choices{Image: "any", Serving: true, KEDA: true}).objects()
			if err != nil {
				return err
			}
			// The replicas go first, while they still have the rights to leave in good order.
			slices.Reverse(objects)
			for _, key := range []client.ObjectKey{certificate.Secret, token.Secret} {
				secret := &unstructured.Unstructured{}
				secret.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Secret"))
				secret.SetNamespace(key.Namespace)
				secret.SetName(key.Name)
				objects = append(objects, secret)
			}
			for _, object := range objects {
				if err = s.Get(cmd.Context(), client.ObjectKeyFromObject(object), object); err == nil {
					err = s.remove(cmd.Context(), []*unstructured.Unstructured{object}, &w)
				}
				if client.IgnoreNotFound(err) != nil {
					return err
				}
			}
			fmt.Fprintln(s.out, "Rouse is uninstalled. Services, their Pods and the settings are kept; deleting a CRD would delete its objects.")
			return nil
		},
	}
	t.addFlags(cmd)
	cmd.Flags().DurationVar(&w.timeout, "timeout", 0, "how long to wait for each object (default: until it is gone)")
	return cmd
}
