package runtime

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/types"
)

// Sources reads the objects that variables and volumes come from. A missing object is nil or false, with no error.
type Sources interface {
	Secret(ctx context.Context, name types.NamespacedName) (map[string]string, error)
	ConfigMap(ctx context.Context, name types.NamespacedName) (map[string]string, error)
	Claim(ctx context.Context, name types.NamespacedName) (exists bool, err error)
}

// Source is a Secret or a ConfigMap.
type Source struct {
	Secret   bool
	Name     string
	Optional *bool
}

// Required reports whether it, and any key that is asked of it, must exist.
func (s Source) Required() bool { return s.Optional == nil || !*s.Optional }

func (s Source) String() string {
	if s.Secret {
		return fmt.Sprintf("the Secret %q", s.Name)
	}
	return fmt.Sprintf("the ConfigMap %q", s.Name)
}

// Read returns the source's data.
func (s Source) Read(ctx context.Context, sources Sources, namespace string) (map[string]string, error) {
	read := sources.ConfigMap
	if s.Secret {
		read = sources.Secret
	}
	data, err := read(ctx, types.NamespacedName{Namespace: namespace, Name: s.Name})
	if err != nil {
		return nil, fmt.Errorf("cannot read %v: %w", s, err)
	}
	if data == nil && s.Required() {
		return nil, fmt.Errorf("%v does not exist in the namespace %s", s, namespace)
	}
	return data, nil
}
