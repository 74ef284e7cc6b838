package certs

import (
	"context"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ensureAuthority returns the Secret's CA, first replacing one that is missing, unusable or near its end.
// When replicas race, the API server picks the winner; the others fail here and read its CA on their retry.
func (m *Manager) ensureAuthority(ctx context.Context) (*authority, error) {
	secrets, now := m.client.CoreV1().Secrets(m.config.Namespace), m.clock.Now()
	secret, err := secrets.Get(ctx, m.config.Secret, metav1.GetOptions{})
	missing := apierrors.IsNotFound(err)
	switch {
	case missing:
		secret = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{
			Name:   m.config.Secret,
			Labels: map[string]string{"app.kubernetes.io/name": fieldManager},
		}}
	case err != nil:
		return nil, fmt.Errorf("read the webhook's CA: %w", err)
	}
	ca, fault := loadAuthority(secret.Data, now)
	if fault == nil {
		return ca, nil
	}

	data, err := newAuthority(now)
	if err != nil {
		return nil, err
	}
	if secret.Data == nil {
		secret.Data = map[string][]byte{}
	}
	maps.Copy(secret.Data, data)
	reason := fault.Error()
	if missing {
		reason = "the Secret did not exist"
		_, err = secrets.Create(ctx, secret, metav1.CreateOptions{FieldManager: fieldManager})
	} else {
		_, err = secrets.Update(ctx, secret, metav1.UpdateOptions{FieldManager: fieldManager})
	}
	if err != nil {
		return nil, fmt.Errorf("store a new webhook CA: %w", err)
	}
	m.log.Info("Made a new webhook CA", "secret", m.config.Secret, "reason", reason)
	return loadAuthority(data, now)
}
