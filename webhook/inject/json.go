package inject

import (
	"bytes"
	"encoding/json"
	"strings"

	"github.com/kvcache-operator/kvcache-operator/webhook/inject/guard"
)

// jsonObject is a JSON object that an engine reads. It keeps the user's members, whatever they are.
type jsonObject map[string]json.RawMessage

// parseObject returns nil for anything but an object.
func parseObject(text []byte) jsonObject {
	var object jsonObject
	if json.Unmarshal(text, &object) != nil {
		return nil
	}
	return object
}

// text returns a member that is a string, and otherwise "".
func (o jsonObject) text(key string) string {
	var value string
	_ = json.Unmarshal(o[key], &value)
	return value
}

func (o jsonObject) setText(key, value string) { o[key] = json.RawMessage(engineJSON(value)) }

// object returns a copy of a member that is an object, and otherwise an empty one.
func (o jsonObject) object(key string) jsonObject {
	if member := parseObject(o[key]); member != nil {
		return member
	}
	return jsonObject{}
}

// setObject leaves an empty object out.
func (o jsonObject) setObject(key string, value jsonObject) {
	if delete(o, key); len(value) > 0 {
		o[key] = json.RawMessage(value.String())
	}
}

// String has the members in the order of their keys.
func (o jsonObject) String() string { return engineJSON(o) }

func engineJSON[T vLLMStoreConfig | lmCacheStoreConfig | guard.Settings | jsonObject | []jsonObject | string](value T) string {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // These types hold only strings, integers and JSON that has been parsed.
	return strings.TrimSpace(text.String())
}
