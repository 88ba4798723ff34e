// Package token keeps the dashboard's token in a Secret. Deleting the Secret replaces the token.
package token

import (
	"context"
	"crypto/rand"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/rouse-dev/rouse/api/serving"
	"github.com/rouse-dev/rouse/internal/controller"
)

// Secret holds it.
var Secret = controller.Key{Namespace: serving.SystemNamespace, Name: "rouse-dashboard"}

const key = "token"

// Read returns the token.
func Read(ctx context.Context, reader client.Reader) (string, error) {
	var secret corev1.Secret
	err := reader.Get(ctx, Secret, &secret)
	return string(secret.Data[key]), err
}

// Register starts the controller with m. Every replica runs it, and the first to write wins.
func Register(m *controller.Manager) error {
	once := source.TypedFunc[controller.Key](func(_ context.Context, queue workqueue.TypedRateLimitingInterface[controller.Key]) error {
		queue.Add(Secret)
		return nil
	})
	always := func(context.Context, controller.Key) bool { return true }
	return controller.RegisterFor(m, "token", 1, always, reconcile, once, controller.On(m, &corev1.Secret{}, func(_ context.Context, s *corev1.Secret) []controller.Key {
		if client.ObjectKeyFromObject(s) != Secret {
			return nil
		}
		return []controller.Key{Secret}
	}))
}

func reconcile(ctx context.Context, p *controller.Pass, _ controller.Key) (time.Duration, error) {
	if secret, err := controller.Get[corev1.Secret](ctx, p, Secret.Namespace, Secret.Name); secret != nil || err != nil {
		return 0, err
	}
	return 0, p.Create(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: Secret.Namespace, Name: Secret.Name}, Data: map[string][]byte{key: []byte(rand.Text())}})
}
