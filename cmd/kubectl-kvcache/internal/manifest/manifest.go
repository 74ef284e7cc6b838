// Package manifest splits a file, saved in any of the usual ways, into its Kubernetes objects.
package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	strictjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"
)

// Document is one object of a file.
type Document struct {
	metav1.TypeMeta
	// Place is the file and line at which the object starts.
	Place string
	JSON  []byte
	// Repeated names a key that the object gives twice, of which JSON keeps only the last value.
	Repeated error
}

// Read returns a file's objects. It leaves out empty documents and unpacks lists.
func Read(name string, file io.Reader) ([]Document, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(encoding.Nop.NewDecoder())), maxBytes+1))
	if err == nil {
		err = checkText(text)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	// Files joined end to end bring their byte-order marks along.
	text = bytes.ReplaceAll(text, []byte("\n\ufeff"), []byte("\n"))

	documents, isJSON := splitJSON(name, text)
	if !isJSON {
		if documents, err = splitYAML(name, text); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	for _, document := range documents {
		if err := checkJSONDepth(document.JSON); err != nil {
			return nil, fmt.Errorf("%s: %w", document.Place, err)
		}
	}
	return unpack(documents)
}

func splitJSON(name string, text []byte) ([]Document, bool) {
	var documents []Document
	line, counted := 1, int64(0)
	for decoder := json.NewDecoder(bytes.NewReader(text)); ; {
		var raw json.RawMessage
		if err := decoder.Decode(&raw); err != nil {
			return documents, errors.Is(err, io.EOF)
		}
		start := decoder.InputOffset() - int64(len(raw))
		line, counted = line+bytes.Count(text[counted:start], []byte("\n")), start
		repeated, _ := strictjson.UnmarshalStrict(raw, new(any), strictjson.DisallowDuplicateFields)
		documents = append(documents, Document{Place: fmt.Sprintf("%s:%d", name, line), JSON: raw, Repeated: errors.Join(repeated...)})
	}
}

// splitYAML finds the documents with a full parser, then converts each as kubectl does, so that
// a value such as "no" means the same here and in the cluster.
func splitYAML(name string, text []byte) ([]Document, error) {
	var documents []Document
	var spent budget
	for decoder := yamlv3.NewDecoder(bytes.NewReader(text)); ; {
		var node yamlv3.Node
		if err := decoder.Decode(&node); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, withLikelyCause(err, text)
		}
		root := node.Content[0]
		if err := spent.spend(root, 0); err != nil {
			return nil, fmt.Errorf("the document at line %d: %w", root.Line, err)
		}
		single, err := yamlv3.Marshal(root)
		if err == nil {
			single, err = yaml.YAMLToJSON(single)
		}
		if err != nil {
			return nil, fmt.Errorf("the document at line %d: %w", root.Line, err)
		}
		documents = append(documents, Document{Place: fmt.Sprintf("%s:%d", name, root.Line), JSON: single, Repeated: repeatedKey(root)})
	}
}

func repeatedKey(node *yamlv3.Node) error {
	seen := map[string]int{}
	for i, child := range node.Content {
		if node.Kind == yamlv3.MappingNode && i%2 == 0 {
			if line, again := seen[child.Value]; again {
				return fmt.Errorf("duplicate field %q, on lines %d and %d; keep one, or put --- between two objects", child.Value, line, child.Line)
			}
			seen[child.Value] = child.Line
		}
		if err := repeatedKey(child); err != nil {
			return err
		}
	}
	return nil
}

func unpack(documents []Document) ([]Document, error) {
	var objects []Document
	for _, document := range documents {
		items, isList, err := identify(&document)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", document.Place, err)
		}
		if !isList {
			objects = append(objects, document)
			continue
		}
		inner := make([]Document, len(items))
		for i, item := range items {
			inner[i] = Document{Place: fmt.Sprintf("%s, item %d", document.Place, i+1), JSON: item, Repeated: document.Repeated}
		}
		if inner, err = unpack(inner); err != nil {
			return nil, err
		}
		objects = append(objects, inner...)
	}
	return objects, nil
}

// identify fills in a document's type, or returns its items. An empty document is a list of none.
func identify(document *Document) (items []json.RawMessage, isList bool, err error) {
	if json.Unmarshal(document.JSON, &items) == nil {
		return items, true, nil
	}
	var head struct {
		metav1.TypeMeta `json:",inline"`
		Items           json.RawMessage `json:"items"`
	}
	if err := strictjson.UnmarshalCaseSensitivePreserveInts(document.JSON, &head); err != nil {
		return nil, false, errors.New("not a Kubernetes object: expected a mapping with apiVersion and kind")
	}
	switch {
	case string(document.JSON) == "{}":
		return nil, true, nil
	case head.Kind == "":
		return nil, false, errors.New("kind: Required value")
	case head.APIVersion == "":
		return nil, false, errors.New("apiVersion: Required value")
	case strings.HasSuffix(head.Kind, "List") && head.Items != nil:
		if err := json.Unmarshal(head.Items, &items); err != nil {
			return nil, false, errors.New("items: must be a list")
		}
		return items, true, nil
	}
	document.TypeMeta = head.TypeMeta
	return nil, false, nil
}
