package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rouse-dev/rouse/api/serving"
	"github.com/rouse-dev/rouse/internal/admission"
)

func lintCommand() *cobra.Command {
	var f files
	var namespace string
	var cluster bool
	cmd := &cobra.Command{
		Use:   "lint FILE|DIR|-...",
		Short: "Check manifests, with no server",
		Long: `Check manifests by the rules that the server applies, and name every mistake with its line.
Kinds that are not Rouse's are passed over. The default settings apply, and those of
any config-* ConfigMap among the files.`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if f.paths = append(f.paths, args...); len(f.paths) == 0 {
				return errors.New("name a file, a folder, or - for standard input")
			}
			documents, unreadable := f.read(cmd, namespace, metav1.NamespaceDefault)
			settings := serving.SettingsFrom(cluster, nil)
			layOver(settings, documents)
			checked, mistakes := 0, 0
			for _, d := range documents {
				if admission.Ours(d.GroupVersionKind(), settings) {
					_, findings := admission.Review(admission.Request{Object: d.Unstructured, Settings: settings})
					checked, mistakes = checked+1, mistakes+report(cmd.OutOrStdout(), d, findings)
				}
			}
			if mistakes > 0 {
				return errors.Join(unreadable, fmt.Errorf("found %s", plural(mistakes, "mistake")))
			}
			if unreadable == nil {
				fmt.Fprintf(cmd.OutOrStdout(), "No mistakes in %s; passed over %d of other kinds.\n", plural(checked, "object"), len(documents)-checked)
			}
			return unreadable
		},
	}
	f.addFlags(cmd, "a manifest to check")
	cmd.Flags().StringVarP(&namespace, "namespace", "n", "", "the namespace of objects that name none")
	cmd.Flags().BoolVar(&cluster, "cluster", false, "judge them for a cluster, and not for one machine")
	return cmd
}
