package weir

import (
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/weir/weir/internal/cache"
)

// ErrNotCached is the error of a [Cached] source that has nothing recent enough.
var ErrNotCached = errors.New("nothing recent enough is cached")

// Cached is a source that gives the last value that came from a [From] source in the
// same call of [First], in any process, if that is at most staleFor old.
//
// The key must hold everything that the value depends on, including the user if it
// is not for everyone. Only a hash of the key is stored. Values are stored as JSON,
// so a T that JSON would not carry whole is an error.
func Cached[T any](w *Weir, key string, staleFor time.Duration) Source[T] {
	t := reflect.TypeFor[T]()
	s := Source[T]{name: "cache", slot: &cacheSlot[T]{w, cache.NewKey("value", t.PkgPath(), t.String(), key), staleFor}}
	if staleFor <= 0 {
		s.invalid = errors.New("weir: a cache needs a positive staleFor")
	} else if err := survivesJSON(t, map[reflect.Type]bool{}); err != nil {
		s.invalid = fmt.Errorf("weir: a %v cannot be cached: %w", t, err)
	}
	return s
}

// cacheSlot is where one value is kept in the cache.
type cacheSlot[T any] struct {
	weir     *Weir
	key      cache.Key
	staleFor time.Duration
}

// cachedValue is the stored form of a value.
type cachedValue[T any] struct {
	Source string `json:"source"`
	Value  T      `json:"value"`
}

func (s *cacheSlot[T]) get() (value T, source string, age time.Duration, _ error) {
	entry, ok := s.weir.engine().Cache().Get(s.key, s.staleFor)
	if !ok {
		return value, "", 0, ErrNotCached
	}
	var stored cachedValue[T]
	if err := json.Unmarshal(entry.Value, &stored); err != nil {
		return value, "", 0, fmt.Errorf("%w: %w", ErrNotCached, err)
	}
	return stored.Value, stored.Source, entry.Age(), nil
}

// put stores a value. A failure is logged, and never fails the call.
func (s *cacheSlot[T]) put(source string, value T) {
	tier := s.weir.engine().Cache()
	data, err := json.Marshal(&cachedValue[T]{source, value})
	if err != nil {
		tier.Warn(err)
	} else if err := tier.Put(s.key, data, s.staleFor); errors.Is(err, cache.ErrTooLarge) {
		tier.Warn(err) // Put logs every other failure itself.
	}
}

// survivesJSON reports the first part of a t that would come back from JSON as
// something else, without any error to say so.
func survivesJSON(t reflect.Type, seen map[reflect.Type]bool) error {
	p := reflect.PointerTo(t)
	if seen[t] || p.Implements(reflect.TypeFor[json.Unmarshaler]()) || p.Implements(reflect.TypeFor[encoding.TextUnmarshaler]()) {
		return nil
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return survivesJSON(t.Elem(), seen)
	case reflect.Struct:
		for f := range t.Fields() {
			if f.Tag.Get("json") == "-" {
				continue
			}
			if !f.IsExported() && (!f.Anonymous || f.Type.Kind() != reflect.Struct) {
				return fmt.Errorf("its field %s is not exported; export it, or tag it `json:\"-\"`", f.Name)
			}
			if err := survivesJSON(f.Type, seen); err != nil {
				return err
			}
		}
	case reflect.Interface, reflect.Func, reflect.Chan, reflect.Complex64, reflect.Complex128:
		return fmt.Errorf("JSON does not keep a %v; use a concrete type or json.RawMessage", t)
	}
	return nil
}
