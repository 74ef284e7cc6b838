package preview

import (
	"encoding/json"
	"fmt"
	"io"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"

	"github.com/kvcache-operator/kvcache-operator/render/base"
)

// Writer prints objects in one format.
type Writer func(out io.Writer, items []json.RawMessage) error

// WriteYAML prints one document for each object.
func WriteYAML(out io.Writer, items []json.RawMessage) error {
	for _, item := range items {
		document, err := yaml.JSONToYAML(item)
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintf(out, "---\n%s", document); err != nil {
			return err
		}
	}
	return nil
}

type list struct {
	metav1.TypeMeta `json:",inline"`
	Items           []json.RawMessage `json:"items"`
}

func listOf(items []json.RawMessage) list {
	return list{metav1.TypeMeta{APIVersion: "v1", Kind: "List"}, append([]json.RawMessage{}, items...)}
}

// WriteYAMLList prints the objects as one List.
func WriteYAMLList(out io.Writer, items []json.RawMessage) error {
	document, err := yaml.Marshal(listOf(items))
	if err == nil {
		_, err = out.Write(document)
	}
	return err
}

// WriteJSON prints the objects as one List.
func WriteJSON(out io.Writer, items []json.RawMessage) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "    ")
	return encoder.Encode(listOf(items))
}

// Encode gives each object its kind, and leaves out the status, which is all zeros.
func Encode(objects []base.Object) ([]json.RawMessage, error) {
	items := make([]json.RawMessage, len(objects))
	for i, object := range objects {
		kinds, _, err := scheme.Scheme.ObjectKinds(object)
		if err != nil {
			return nil, err
		}
		object.GetObjectKind().SetGroupVersionKind(kinds[0])
		whole, err := json.Marshal(object)
		if err != nil {
			return nil, err
		}
		var fields map[string]json.RawMessage
		if err := json.Unmarshal(whole, &fields); err != nil {
			return nil, err
		}
		delete(fields, "status")
		if items[i], err = json.Marshal(fields); err != nil {
			return nil, err
		}
	}
	return items, nil
}
