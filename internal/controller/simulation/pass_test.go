package simulation

import (
	"context"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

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
