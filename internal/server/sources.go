package server

import (
	"context"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rouse-dev/rouse/internal/controller"
)

// sources implements runtime.Sources. On one machine it reads the cache, so that a wake waits for no request.
type sources struct{ reader client.Reader }

func (s sources) Secret(ctx context.Context, name controller.Key) (map[string]string, error) {
	secret, err := controller.Read[corev1.Secret](ctx, s.reader, name)
	if secret == nil {
		return nil, err
	}
	data := map[string]string{}
	for key, value := range secret.Data {
		data[key] = string(value)
	}
	return data, nil
}

func (s sources) ConfigMap(ctx context.Context, name controller.Key) (map[string]string, error) {
	configMap, err := controller.Read[corev1.ConfigMap](ctx, s.reader, name)
	if configMap == nil {
		return nil, err
	}
	data := map[string]string{}
	maps.Copy(data, configMap.Data)
	for key, value := range configMap.BinaryData {
		data[key] = string(value)
	}
	return data, nil
}

func (s sources) Claim(ctx context.Context, name controller.Key) (bool, error) {
	claim, err := controller.Read[corev1.PersistentVolumeClaim](ctx, s.reader, name)
	return claim != nil, err
}
