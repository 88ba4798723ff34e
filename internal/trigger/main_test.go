package trigger

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rouse-dev/rouse/api/keda/v1alpha1"
	"github.com/rouse-dev/rouse/api/serving"
	"github.com/rouse-dev/rouse/internal/runtime"
	"github.com/rouse-dev/rouse/internal/scale"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// vault stands for the API server: one authentication, whose parameters are the keys of one Secret in the namespace "team".
type vault struct {
	client.Reader
	runtime.Sources
	secret map[string]string
}

func (v vault) Get(_ context.Context, _ client.ObjectKey, object client.Object, _ ...client.GetOption) error {
	spec := &object.(*v1alpha1.TriggerAuthentication).Spec
	for key := range v.secret {
		spec.SecretTargetRef = append(spec.SecretTargetRef, v1alpha1.KeyParameter{Parameter: key, Name: "keys", Key: key})
	}
	return nil
}

func (v vault) Secret(_ context.Context, name types.NamespacedName) (map[string]string, error) {
	if name.Namespace != "team" {
		return nil, errors.New("it looked in another namespace")
	}
	return v.secret, nil
}

// describe reads KEY=VALUE as metadata, and auth:KEY=VALUE as a parameter of an authentication.
func describe(kind string, keys ...string) (v1alpha1.Trigger, vault) {
	spec, v := v1alpha1.Trigger{Type: kind, Metadata: map[string]string{}}, vault{secret: map[string]string{}}
	for _, pair := range keys {
		key, value, _ := strings.Cut(pair, "=")
		if name, hidden := strings.CutPrefix(key, "auth:"); hidden {
			v.secret[name], spec.AuthenticationRef = value, &v1alpha1.AuthenticationRef{Name: "login"}
		} else {
			spec.Metadata[key] = value
		}
	}
	return spec, v
}

// probe is one trigger, which is read when the test asks.
type probe struct {
	*testing.T
	set  *Set
	news chan struct{}
}

func newProbe(t *testing.T, kind string, keys ...string) *probe {
	t.Helper()
	spec, v := describe(kind, keys...)
	if mistakes := Check(&spec, nil).Mistakes(); len(mistakes) > 0 {
		t.Fatal(mistakes)
	}
	settings := serving.DefaultSettings()
	settings.Triggers.Timeout = 20 * time.Second // a busy machine must not fail a test
	p, poller := &probe{T: t, news: make(chan struct{}, 1)}, &Poller{Cache: v, Sources: v, Settings: func() *serving.Settings { return settings }, Lifetime: t.Context()}
	p.set = poller.Start(Owner{
		NamespacedName: types.NamespacedName{Namespace: "team", Name: "worker"}, Triggers: []v1alpha1.Trigger{spec}, Interval: time.Hour,
		Changed: func() { p.news <- struct{}{} },
		Pod: func(context.Context) (*corev1.PodSpec, error) {
			return &corev1.PodSpec{Containers: []corev1.Container{{Name: "app"}}}, nil
		},
	}, Target{})
	<-p.news
	return p
}

func (p *probe) read() scale.Reading {
	p.set.Refresh()
	<-p.news
	return p.set.Readings()[0]
}

func summary(r scale.Reading) string {
	if r.Failure != "" {
		return "fails: " + r.Failure
	}
	text := fmt.Sprintf("%v/%v", r.Measures[0].Value, r.Measures[0].Target)
	if r.Active {
		text += " active"
	}
	if r.Missing != "" {
		text += " missing"
	}
	return text
}

// gives checks a reading against "VALUE/TARGET", followed by "active" or "missing" if it is.
func (p *probe) gives(want string) {
	p.Helper()
	if got := summary(p.read()); got != want {
		p.Errorf("got %s, want %s", got, want)
	}
}

// fails returns the whole message.
func (p *probe) fails(cause string) string {
	p.Helper()
	r := p.read()
	if !strings.Contains(r.Failure, cause) || len(r.Measures) > 0 || r.Active {
		p.Errorf("got %s, want a failure with %q", summary(r), cause)
	}
	return r.Failure
}
