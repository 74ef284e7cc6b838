package certs

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// configuration is the part of a Mutating- or ValidatingWebhookConfiguration that the manager keeps.
// It encodes as a strategic merge patch that applies only to the version that was read.
type configuration struct {
	Metadata struct {
		ResourceVersion string `json:"resourceVersion"`
	} `json:"metadata"`
	Webhooks []hook `json:"webhooks"`

	patch func(context.Context, []byte) error
}

type hook struct {
	Name         string       `json:"name"`
	ClientConfig clientConfig `json:"clientConfig"`
}

type clientConfig struct {
	CABundle []byte `json:"caBundle"`
}

var patchOptions = metav1.PatchOptions{FieldManager: fieldManager}

func (m *Manager) readMutating(ctx context.Context) (*configuration, error) {
	client := m.client.AdmissionregistrationV1().MutatingWebhookConfigurations()
	live, err := client.Get(ctx, m.config.Configuration, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("read the mutating webhooks: %w", err)
	}
	c := &configuration{patch: func(ctx context.Context, patch []byte) error {
		_, err := client.Patch(ctx, live.Name, types.StrategicMergePatchType, patch, patchOptions)
		return err
	}}
	c.Metadata.ResourceVersion = live.ResourceVersion
	for _, w := range live.Webhooks {
		c.Webhooks = append(c.Webhooks, hook{w.Name, clientConfig{w.ClientConfig.CABundle}})
	}
	return c, nil
}

func (m *Manager) readValidating(ctx context.Context) (*configuration, error) {
	client := m.client.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	live, err := client.Get(ctx, m.config.Configuration, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("read the validating webhooks: %w", err)
	}
	c := &configuration{patch: func(ctx context.Context, patch []byte) error {
		_, err := client.Patch(ctx, live.Name, types.StrategicMergePatchType, patch, patchOptions)
		return err
	}}
	c.Metadata.ResourceVersion = live.ResourceVersion
	for _, w := range live.Webhooks {
		c.Webhooks = append(c.Webhooks, hook{w.Name, clientConfig{w.ClientConfig.CABundle}})
	}
	return c, nil
}

// rewrite passes each webhook's bundle through next, and writes only if one changed.
func (c *configuration) rewrite(ctx context.Context, next func(bundle) bundle) error {
	changed := false
	for i := range c.Webhooks {
		config := &c.Webhooks[i].ClientConfig
		want := next(parseBundle(config.CABundle)).encode()
		changed = changed || !bytes.Equal(want, config.CABundle)
		config.CABundle = want
	}
	if !changed {
		return nil
	}
	patch, err := json.Marshal(c)
	if err == nil {
		err = c.patch(ctx, patch)
	}
	if err != nil {
		return fmt.Errorf("publish the webhook's CA: %w", err)
	}
	return nil
}
