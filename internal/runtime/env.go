package runtime

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rouse-dev/rouse/api/serving"
)

// Environment is what an instance, or one of its containers, is given. It remembers which of that is secret.
type Environment struct {
	Values map[string]string

	sources  Sources
	template *Template
	port     string
	fields   map[string]string
	secrets  []string
}

// Contract returns the variables that Knative's runtime contract promises a container.
func (t *Template) Contract(container, port string) map[string]string {
	if t.Worker && t.Spec.IsProcess() {
		return map[string]string{"PORT": port} // for its probes, if it has any
	} else if t.Worker {
		return nil
	}
	contract := map[string]string{
		"K_REVISION": t.Revision.Name, "K_CONFIGURATION": t.Labels[serving.ConfigurationLabel], "K_SERVICE": t.Labels[serving.ServiceLabel],
	}
	if container == t.Main().Name {
		contract["PORT"] = port
	}
	return contract
}

// NewEnvironment returns an instance's, which has only the variables of base.
func NewEnvironment(sources Sources, t *Template, instance, ip, port string, base map[string]string) *Environment {
	fields := map[string]string{"metadata.name": instance, "metadata.namespace": t.Revision.Namespace, "status.podIP": ip}
	for key, value := range t.Labels {
		fields["metadata.labels['"+key+"']"] = value
	}
	for key, value := range t.Annotations {
		fields["metadata.annotations['"+key+"']"] = value
	}
	return &Environment{Values: base, sources: sources, template: t, port: port, fields: fields}
}

// Declared returns the variables that a container's own spec gives it, and no others.
func Declared(ctx context.Context, sources Sources, namespace string, c *corev1.Container) (*Environment, error) {
	t := &Template{Revision: types.NamespacedName{Namespace: namespace}, Worker: true}
	return NewEnvironment(sources, t, "", "", "", nil).For(ctx, c)
}

// For does for a container what the kubelet does for a Pod's. Its variables override
// those of the instance, may refer to them, and are overridden by those of the runtime contract.
func (e *Environment) For(ctx context.Context, c *corev1.Container) (*Environment, error) {
	own := *e
	own.Values, own.secrets = map[string]string{}, slices.Clone(e.secrets)
	maps.Copy(own.Values, e.Values)
	for _, from := range c.EnvFrom {
		if err := own.addAll(ctx, from); err != nil {
			return nil, err
		}
	}
	maps.Copy(own.Values, e.template.Contract(c.Name, e.port))
	for _, variable := range c.Env {
		var err error
		switch from := variable.ValueFrom; {
		case from == nil:
			own.Values[variable.Name] = own.Expand(variable.Value)
		case from.FieldRef != nil:
			own.Values[variable.Name] = e.fields[from.FieldRef.FieldPath]
		case from.ResourceFieldRef != nil:
			own.Values[variable.Name] = resourceField(&c.Resources, from.ResourceFieldRef)
		case from.SecretKeyRef != nil:
			err = own.addKey(ctx, variable.Name, Source{true, from.SecretKeyRef.Name, from.SecretKeyRef.Optional}, from.SecretKeyRef.Key)
		case from.ConfigMapKeyRef != nil:
			err = own.addKey(ctx, variable.Name, Source{false, from.ConfigMapKeyRef.Name, from.ConfigMapKeyRef.Optional}, from.ConfigMapKeyRef.Key)
		}
		if err != nil {
			return nil, err
		}
	}
	return &own, nil
}

// resourceField rounds up, as Kubernetes does. Admission has seen to it that a limit which is named is set.
func resourceField(resources *corev1.ResourceRequirements, ref *corev1.ResourceFieldSelector) string {
	list, name, _ := strings.Cut(ref.Resource, ".")
	amount, requested := resources.Requests[corev1.ResourceName(name)]
	if list == "limits" || !requested {
		amount = resources.Limits[corev1.ResourceName(name)]
	}
	divisor := cmp.Or(ref.Divisor.MilliValue(), 1000)
	return strconv.FormatInt((amount.MilliValue()+divisor-1)/divisor, 10)
}

// Read returns a source's data, and remembers it if it is secret.
func (e *Environment) Read(ctx context.Context, s Source) (map[string]string, error) {
	data, err := s.Read(ctx, e.sources, e.template.Revision.Namespace)
	if s.Secret {
		e.secrets = slices.AppendSeq(e.secrets, maps.Values(data))
	}
	return data, err
}

// Secrets returns all that was read from Secrets.
func (e *Environment) Secrets() []string { return e.secrets }

func (e *Environment) set(name, value string, from Source) error {
	if strings.ContainsRune(value, 0) {
		return fmt.Errorf("the value for %s in %v has a zero byte, which no variable can hold", name, from)
	}
	e.Values[name] = value
	return nil
}

func (e *Environment) addAll(ctx context.Context, from corev1.EnvFromSource) error {
	var s Source
	if ref := from.SecretRef; ref != nil {
		s = Source{true, ref.Name, ref.Optional}
	} else {
		s = Source{false, from.ConfigMapRef.Name, from.ConfigMapRef.Optional}
	}
	data, err := e.Read(ctx, s)
	for key, value := range data {
		err = cmp.Or(err, e.set(from.Prefix+key, value, s))
	}
	return err
}

func (e *Environment) addKey(ctx context.Context, name string, s Source, key string) error {
	data, err := e.Read(ctx, s)
	if value, ok := data[key]; ok {
		return e.set(name, value, s)
	}
	if err == nil && s.Required() {
		return fmt.Errorf("%v has no key %q", s, key)
	}
	return err
}

// ExpandAll is Expand for each of words.
func (e *Environment) ExpandAll(words []string) (expanded []string) {
	for _, word := range words {
		expanded = append(expanded, e.Expand(word))
	}
	return expanded
}

// Expand replaces each $(NAME) that names a variable. As in Kubernetes, $$ is a plain $,
// and a reference to no variable stays as it is.
func (e *Environment) Expand(text string) string {
	var out strings.Builder
	for {
		before, after, found := strings.Cut(text, "$")
		out.WriteString(before)
		if !found {
			return out.String()
		}
		if name, rest, closed := strings.Cut(after, ")"); closed && strings.HasPrefix(name, "(") {
			value, defined := e.Values[name[1:]]
			if !defined {
				value = "$" + name + ")"
			}
			out.WriteString(value)
			text = rest
			continue
		}
		out.WriteByte('$')
		text = strings.TrimPrefix(after, "$")
	}
}

// List returns the variables as NAME=value.
func (e *Environment) List() []string {
	list := make([]string, 0, len(e.Values))
	for name, value := range e.Values {
		list = append(list, name+"="+value)
	}
	slices.Sort(list)
	return list
}

// Excerpt is the package's, with the values that came from Secrets.
func (e *Environment) Excerpt(lines []string) string { return Excerpt(lines, e.secrets) }
