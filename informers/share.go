package informers

import (
	"hash/maphash"
	"maps"
	"reflect"
	"sync"
)

var seed = maphash.MakeSeed()

// sharer lets cached objects have one copy of the text and the labels that they have in common, which is most of both.
// Its tables have a fixed size, and a newcomer takes its slot from whatever had it.
type sharer struct {
	mu     sync.Mutex
	texts  [4096]string
	labels [1024]map[string]string
}

// share goes through all that a pointer leads to. It replaces maps and never writes to one, since another object may have it too.
func (s *sharer) share(pointer reflect.Value) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.visit(pointer)
}

func (s *sharer) visit(value reflect.Value) {
	switch kind := value.Kind(); {
	case kind == reflect.Pointer || kind == reflect.Interface:
		s.visit(value.Elem())
	case !value.CanSet():
	case kind == reflect.String:
		value.SetString(s.text(value.String()))
	case kind == reflect.Struct:
		for i := range value.NumField() {
			s.visit(value.Field(i))
		}
	case kind == reflect.Slice && value.Type().Elem().Kind() != reflect.Uint8:
		// A decoder leaves spare capacity.
		if length := value.Len(); value.Cap() > length {
			value.Set(reflect.AppendSlice(reflect.MakeSlice(value.Type(), 0, length), value))
		}
		for i := range value.Len() {
			s.visit(value.Index(i))
		}
	case kind == reflect.Map && value.Len() > 0:
		if entries, ok := reflect.TypeAssert[map[string]string](value); ok {
			value.Set(reflect.ValueOf(s.entries(entries)))
		}
	}
}

func (s *sharer) text(text string) string {
	if text == "" {
		return ""
	}
	slot := &s.texts[maphash.String(seed, text)%uint64(len(s.texts))]
	if *slot != text {
		*slot = text
	}
	return *slot
}

func (s *sharer) entries(entries map[string]string) map[string]string {
	var sum uint64
	for key, value := range entries {
		sum += maphash.Comparable(seed, [2]string{key, value})
	}
	slot := &s.labels[sum%uint64(len(s.labels))]
	if !maps.Equal(*slot, entries) {
		*slot = make(map[string]string, len(entries))
		for key, value := range entries {
			(*slot)[s.text(key)] = s.text(value)
		}
	}
	return *slot
}
