package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/rouse-dev/rouse/api/serving"
	"github.com/rouse-dev/rouse/internal/manifest"
)

// files is the flags that name manifests.
type files struct {
	paths  []string
	reader manifest.Reader
}

func (f *files) addFlags(cmd *cobra.Command, usage string) {
	cmd.Flags().StringArrayVarP(&f.paths, "filename", "f", nil, usage+": a `file`, a folder, or - for standard input; may be repeated")
	cmd.Flags().BoolVarP(&f.reader.Recursive, "recursive", "R", false, "read the folders within a folder too")
	cmd.Flags().Int64Var(&f.reader.MaxBytes, "max-file-bytes", manifest.DefaultMaxBytes, "the largest manifest file to read")
}

// read gives each object that needs a namespace one: the -n flag's, or fallback.
func (f *files) read(cmd *cobra.Command, flag, fallback string) ([]*manifest.Document, error) {
	if len(f.paths) == 0 {
		return nil, errors.New("name a manifest with -f")
	}
	f.reader.Stdin = cmd.InOrStdin()
	f.reader.Skipped = func(path, why string) { fmt.Fprintf(cmd.ErrOrStderr(), "%s: skipped, because %s\n", path, why) }
	documents, err := f.reader.Read(f.paths...)
	for _, d := range documents {
		d.ResolvePaths()
		switch named, _, _ := unstructured.NestedFieldNoCopy(d.Object, "metadata", "namespace"); {
		case d.GetKind() == "Namespace", d.GetKind() == "ClusterTriggerAuthentication":
		case named == nil || named == "":
			d.SetNamespace(cmp.Or(flag, fallback))
		case flag != "" && d.GetNamespace() != flag:
			err = errors.Join(err, fmt.Errorf("%s: %v is in the namespace %q, but -n says %q; remove one", d.Position("metadata.namespace"), d, d.GetNamespace(), flag))
		}
	}
	return documents, err
}

// layOver applies the settings among documents, since those are stored before the rest.
// It reports whether there were any.
func layOver(settings *serving.Settings, documents []*manifest.Document) (found bool) {
	for _, d := range documents {
		if d.GetKind() == "ConfigMap" && d.GetNamespace() == serving.SystemNamespace {
			// A mistake in it is reported when the document itself is reviewed.
			data, _, _ := unstructured.NestedStringMap(d.Object, "data")
			settings.Load(d.GetName(), data)
			found = true
		}
	}
	return found
}

// report prints findings in the order of their lines, and returns how many are mistakes.
func report(w io.Writer, d *manifest.Document, findings serving.Findings) int {
	slices.SortStableFunc(findings, func(a, b serving.Finding) int { return d.Line(a.Path) - d.Line(b.Path) })
	for _, finding := range findings {
		severity := "error"
		if finding.Warning {
			severity = "warning"
		}
		fmt.Fprintf(w, "%s: %s: %v: %v\n", d.Position(finding.Path), severity, d, finding)
	}
	return len(findings.Mistakes())
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
