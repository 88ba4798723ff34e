package simulation

import (
	"cmp"
	"context"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/rouse-dev/rouse/internal/controller"
)

// An error would have the key tried again for ever.
func TestAnObjectThatIsGoneIsNoError(t *testing.T) {
	gone := func(context.Context, *controller.Pass, controller.Key) (time.Duration, error) {
		return 0, apierrors.NewNotFound(corev1.Resource("secrets"), "gone")
	}
	_, leading := controller.Reconcile(t.Context(), &controller.Shell{}, gone, controller.Key{})
	_, following := controller.Follow(t.Context(), &controller.Shell{}, gone, controller.Key{})
	if leading != nil || following != nil {
		t.Fatal(leading, following)
	}
}

func TestAPassActsOnACachedCopyOnlyIfThatIsCurrent(t *testing.T) {
	holding := func(version string) client.Client {
		return fake.NewClientBuilder().WithObjects(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "a", ResourceVersion: version}}).Build()
	}
	for current, want := range map[string]string{"1": "1", "2": "2", "none": "2"} {
		shell := &controller.Shell{Cache: holding("1"), Live: holding("2"), Current: func(version string) bool { return version == current }}
		var got string
		_, err := controller.Reconcile(t.Context(), shell, func(ctx context.Context, p *controller.Pass, _ controller.Key) (time.Duration, error) {
			secret, err := controller.Get[corev1.Secret](ctx, p, "", "a")
			return 0, cmp.Or(err, p.Apply(func() { got = secret.ResourceVersion }))
		}, controller.Key{})
		if err != nil || got != want {
			t.Errorf("with %s current, it acted on %q: %v", current, got, err)
		}
	}
}
