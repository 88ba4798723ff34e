package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func getCommand() *cobra.Command {
	var (
		t          target
		output     format
		everywhere bool
	)
	cmd := &cobra.Command{
		Use:               "get [KIND] [NAME]...",
		Aliases:           []string{"list", "ls"},
		Short:             "List Services, or other objects",
		Long:              "List Services, or other objects.\n" + kindsHelp,
		ValidArgsFunction: t.completeNames,
		RunE: func(cmd *cobra.Command, args []string) error {
			k, names, err := parseKind(args)
			switch {
			case err != nil:
				return err
			case everywhere && (len(names) > 0 || t.namespace != ""):
				return errors.New("--all-namespaces goes with neither a name nor -n")
			}
			s, err := t.connect(cmd)
			if err != nil {
				return err
			}
			if everywhere {
				s.namespace = metav1.NamespaceAll
			}
			if output == "" {
				return s.printTable(cmd.Context(), k, names)
			}
			return s.printObjects(cmd.Context(), k, names, output)
		},
	}
	t.addFlags(cmd)
	cmd.Flags().VarP(&output, "output", "o", "print whole objects, as json or yaml")
	cmd.Flags().BoolVarP(&everywhere, "all-namespaces", "A", false, "list the objects of every namespace")
	return cmd
}

func (s *session) printObjects(ctx context.Context, k kind, names []string, f format) error {
	list := k.emptyList()
	named, err := s.objects(ctx, k, names)
	if len(names) == 0 {
		err = s.List(ctx, list, client.InNamespace(s.namespace))
	}
	if err != nil {
		return err
	}
	for _, object := range named {
		list.Items = append(list.Items, *object)
	}
	for i := range list.Items {
		list.Items[i].SetManagedFields(nil)
	}
	var printed json.Marshaler = &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": "v1", "kind": "List"}, Items: list.Items}
	if len(names) == 1 {
		printed = &list.Items[0]
	}
	return printAs(s.out, f, printed)
}

// printTable shows the server's own columns, which are those that kubectl shows.
func (s *session) printTable(ctx context.Context, k kind, names []string) error {
	if len(names) == 0 {
		names = []string{""}
	}
	var all metav1.Table
	for _, name := range names {
		part, err := s.table(ctx, k, name)
		if apierrors.IsNotFound(err) && name != "" {
			return s.notFound(ctx, k, name)
		} else if err != nil {
			return err
		}
		all.ColumnDefinitions, all.Rows = part.ColumnDefinitions, append(all.Rows, part.Rows...)
	}
	if len(all.Rows) == 0 {
		fmt.Fprintf(s.log, "There are no %s in %s.\n", k.plural(), cmp.Or(s.namespace, "any namespace"))
		return nil
	}
	table := newTable(s.out)
	printRow := func(namespace string, cells []string) {
		if s.namespace == metav1.NamespaceAll {
			cells = slices.Insert(cells, 0, namespace)
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	var heading []string
	for _, column := range all.ColumnDefinitions {
		heading = append(heading, strings.ToUpper(column.Name))
	}
	printRow("NAMESPACE", heading)
	for _, row := range all.Rows {
		var object metav1.PartialObjectMetadata
		if err := json.Unmarshal(row.Object.Raw, &object); err != nil {
			return err
		}
		cells := make([]string, len(row.Cells))
		for i, cell := range row.Cells {
			if cell != nil {
				cells[i] = strings.Join(strings.Fields(fmt.Sprint(cell)), " ")
			}
		}
		printRow(object.Namespace, cells)
	}
	return table.Flush()
}

func (s *session) table(ctx context.Context, k kind, name string) (*metav1.Table, error) {
	// The mapper's error says that a server has no Rouse; a bare 404 would not.
	if _, err := s.RESTMapper().RESTMapping(k.GroupKind(), k.Version); err != nil {
		return nil, err
	}
	api, err := s.rest()
	if err != nil {
		return nil, err
	}
	prefix := "/apis/" + k.Group
	if k.Group == "" {
		prefix = "/api"
	}
	request := api.Get().AbsPath(prefix, k.Version).NamespaceIfScoped(s.namespace, s.namespace != "").
		Resource(k.plural()).SetHeader("Accept", "application/json;as=Table;v=v1;g=meta.k8s.io")
	if name != "" {
		request = request.Name(name)
	}
	text, err := request.DoRaw(ctx)
	if err != nil {
		return nil, err
	}
	table := &metav1.Table{}
	return table, json.Unmarshal(text, table)
}
