package webhook

import (
	"encoding/json"
	"fmt"
	"regexp"

	"gomodules.xyz/jsonpatch/v2"
	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	kjson "k8s.io/apimachinery/pkg/util/json"
)

// hugeExponent matches the end of a JSON value that would take minutes to parse if it were a quantity.
var hugeExponent = regexp.MustCompile(`[eE]([+-]?[0-9]{4,}[^0-9A-Za-z])`)

// decode reads an object that no schema may have checked yet.
func decode[T any](raw []byte) (*T, error) {
	if err := checkSize(raw); err != nil {
		return nil, err
	}
	// A commit hash in a label can look the same. With the exponent spoilt, only a number fails to decode.
	if hugeExponent.Match(raw) {
		if err := kjson.Unmarshal(hugeExponent.ReplaceAll(raw, []byte("ee$1")), new(T)); err != nil {
			return nil, apierrors.NewBadRequest("cannot decode the object: " + err.Error())
		}
	}
	object := new(T)
	if err := kjson.Unmarshal(raw, object); err != nil {
		return nil, apierrors.NewBadRequest("cannot decode the object: " + err.Error())
	}
	return object, nil
}

// decodeVersions returns a request's object and, for an update, the one that it replaces.
func decodeVersions[T any](request *admissionv1.AdmissionRequest) (object, old *T, err error) {
	if object, err = decode[T](request.Object.Raw); err != nil || request.Operation != admissionv1.Update {
		return object, nil, err
	}
	old, err = decode[T](request.OldObject.Raw)
	return object, old, err
}

// patchOf runs edit, and returns a JSON patch of what it did to object. Since the patch compares two
// typed forms, it leaves alone the fields that the type lacks and the spelling of quantities.
func patchOf[T any](object *T, edit func()) ([]byte, error) {
	before, err := json.Marshal(object)
	if err != nil {
		return nil, fmt.Errorf("encode the object: %w", err)
	}
	edit()
	after, err := json.Marshal(object)
	if err != nil {
		return nil, fmt.Errorf("encode the edited object: %w", err)
	}
	operations, err := jsonpatch.CreatePatch(before, after)
	if err != nil || len(operations) == 0 {
		return nil, err
	}
	return json.Marshal(operations)
}
