// Package option parses settings that arrive as text: annotations and ConfigMap keys.
// One table both validates a value and stores it, so the two cannot disagree.
package option

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"k8s.io/apimachinery/pkg/api/resource"
)

// A Setter stores a value, or says what is wanted instead and stores nothing.
type Setter func(value string) error

// Option is one key.
type Option struct {
	Key   string
	Alias string // an older spelling, if there is one
	Set   Setter // nil takes any value
	Inert string // why the key has no effect, if it has none
}

// Table is the keys that one place accepts.
type Table []Option

// Find returns the option with that key or alias.
func (t Table) Find(key string) (Option, bool) {
	i := slices.IndexFunc(t, func(o Option) bool { return o.Key == key || o.Alias == key && key != "" })
	if i < 0 {
		return Option{}, false
	}
	return t[i], true
}

// Keys lists the keys, without aliases.
func (t Table) Keys() []string {
	keys := make([]string, len(t))
	for i, o := range t {
		keys[i] = o.Key
	}
	return keys
}

// Inert makes options that are accepted and have no effect, all for one reason.
func Inert(why string, keys ...string) Table {
	table := make(Table, len(keys))
	for i, key := range keys {
		table[i] = Option{Key: key, Inert: why}
	}
	return table
}

// Unbounded as an upper bound leaves it out of messages.
const Unbounded = math.MaxInt32

func refuse(value, want string) error { return fmt.Errorf("%q is not %s", value, want) }

func between[N int | float64](low, high N) string {
	if high >= Unbounded {
		return fmt.Sprintf("of at least %v", low)
	}
	return fmt.Sprintf("from %v to %v", low, high)
}

// Int takes a whole number from low to high.
func Int(to *int, low, high int) Setter {
	return func(value string) error {
		n, err := strconv.Atoi(value)
		if err != nil || n < low || n > high {
			return refuse(value, "a whole number "+between(low, high))
		}
		*to = n
		return nil
	}
}

// Float takes a number from low to high.
func Float(to *float64, low, high float64) Setter {
	return func(value string) error {
		n, err := strconv.ParseFloat(value, 64)
		if err != nil || math.IsNaN(n) || n < low || n > high {
			return refuse(value, "a number "+between(low, high))
		}
		*to = n
		return nil
	}
}

// Forever as an upper bound leaves it out of messages.
const Forever = time.Duration(math.MaxInt64)

// Duration takes a duration from low to high.
func Duration(to *time.Duration, low, high time.Duration) Setter {
	return func(value string) error {
		d, err := time.ParseDuration(value)
		if err != nil || d < low || d > high {
			want := fmt.Sprintf("from %v to %v", low, high)
			if high == Forever {
				want = fmt.Sprintf("of at least %v", low)
			}
			return refuse(value, "a duration "+want+`, written with its unit, as in "30s"`)
		}
		*to = d
		return nil
	}
}

// Seconds is Duration in whole seconds.
func Seconds(to *time.Duration, low, high time.Duration) Setter {
	return func(value string) error {
		if d, err := time.ParseDuration(value); err == nil && d%time.Second != 0 {
			return refuse(value, "a whole number of seconds")
		}
		return Duration(to, low, high)(value)
	}
}

// Bytes takes a size such as 10Mi, of at least low.
func Bytes(to *int64, low int64) Setter {
	return func(value string) error {
		q, err := resource.ParseQuantity(value)
		if err != nil || q.Value() < low {
			return refuse(value, fmt.Sprintf(`a size of at least %d bytes, as in "10Mi"`, low))
		}
		*to = q.Value()
		return nil
	}
}

// Bool takes true or false.
func Bool(to *bool) Setter {
	return func(value string) error {
		b, err := strconv.ParseBool(value)
		if err != nil {
			return refuse(value, `"true" or "false"`)
		}
		*to = b
		return nil
	}
}

// Choice takes one of the names, in any case, and stores its meaning.
func Choice[T comparable](to *T, meanings map[string]T) Setter {
	return func(value string) error {
		names := make([]string, 0, len(meanings))
		for name, meaning := range meanings {
			if strings.EqualFold(name, value) {
				*to = meaning
				return nil
			}
			names = append(names, name)
		}
		slices.Sort(names)
		return refuse(value, "one of "+strings.Join(names, ", "))
	}
}

// Text takes any value.
func Text(to *string) Setter {
	return func(value string) error {
		*to = value
		return nil
	}
}

// List takes words with commas between.
func List(to *[]string) Setter {
	return func(value string) error {
		*to = strings.FieldsFunc(value, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
		return nil
	}
}

// Or takes one special word, for which it calls then, and leaves other values to s.
func (s Setter) Or(word string, then func()) Setter {
	return func(value string) error {
		if strings.EqualFold(value, word) {
			then()
			return nil
		}
		if err := s(value); err != nil {
			return fmt.Errorf("%w, or %q", err, word)
		}
		return nil
	}
}
