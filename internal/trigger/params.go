package trigger

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/rouse-dev/rouse/api/keda/v1alpha1"
	"github.com/rouse-dev/rouse/api/serving"
	"github.com/rouse-dev/rouse/internal/option"
	"github.com/rouse-dev/rouse/internal/suggest"
)

// places says where a key may be given, and what else holds for it.
type places int

const (
	meta     places = 1 << iota // in the metadata
	auth                        // as a parameter of an authentication
	env                         // in the metadata as KEYFromEnv, which names a variable of the target
	required                    // it must be somewhere
	secret                      // its value is kept out of messages, wherever it came from
)

const envSuffix = "FromEnv"

// params are a trigger's keys. A type must ask for all of its own, whatever their values, since that is how they are known.
// A key may have other spellings, after a "|".
type params struct {
	serving.Findings
	trigger     *v1alpha1.Trigger
	credentials *credentials // nil while only checking
	path        *field.Path
	asked       map[string]places
	secrets     []string
	// strays are unknown keys. Admission refuses them, but one that KEDA let pass does not stop a trigger.
	strays serving.Findings

	// A type may set these.
	name    string
	timeout time.Duration
	anyKey  bool
	// changesAt says when the value will next change by itself.
	changesAt func() time.Time
	// listen calls push whenever the source says that it is active, until it fails or ctx ends.
	listen func(ctx context.Context, w *world, push func()) error
}

// find returns a key's value. While only checking, one that may come from credentials is given, but empty.
func (p *params) find(key string, where places) (value string, given bool) {
	if p.asked == nil {
		p.asked = map[string]places{}
	}
	c := p.credentials
	for name := range strings.SplitSeq(key, "|") {
		p.asked[name] |= where
		variable := p.trigger.Metadata[name+envSuffix]
		switch own := p.trigger.Metadata[name]; {
		case value != "":
		case where&meta != 0 && own != "":
			value = own
		case c == nil:
			given = given || where&auth != 0 && p.trigger.AuthenticationRef != nil || where&env != 0 && variable != ""
		case where&auth != 0 && c.parameters[name] != "":
			value = c.parameters[name]
		case where&env != 0 && variable != "":
			value = c.variables[variable]
		}
	}
	if where&secret != 0 {
		p.secrets = append(p.secrets, value)
	}
	return strings.TrimSpace(value), given || value != ""
}

func (p *params) refuse(key, format string, args ...any) {
	key, _, _ = strings.Cut(key, "|")
	p.Refusef(p.path.Key(key), format, args...)
}

func (p *params) has(key string, where places) bool {
	_, given := p.find(key, where)
	return given
}

// need refuses a key that is given nowhere. why may be empty.
func (p *params) need(key string, where places, why string) {
	if p.has(key, where) {
		return
	}
	name, _, _ := strings.Cut(key, "|")
	if where&meta == 0 || where&(auth|env) != 0 {
		why += "; give it " + where.describe(name)
	}
	p.refuse(key, "is required%s", why)
}

func (where places) describe(key string) string {
	var ways []string
	if where&meta != 0 {
		ways = append(ways, "here")
	}
	if where&env != 0 {
		ways = append(ways, "as "+key+envSuffix)
	}
	if where&auth != 0 {
		ways = append(ways, "in a TriggerAuthentication")
	}
	return strings.Join(ways, " or ")
}

// get passes a key's value to set, if it has one that can be known.
func (p *params) get(key string, where places, set option.Setter) {
	if where&required != 0 {
		p.need(key, where, "")
	}
	if value, _ := p.find(key, where); value != "" {
		if err := set(value); err != nil {
			p.refuse(key, "%v", err)
		}
	}
}

func (p *params) text(key string, where places) (value string) {
	p.get(key, where, option.Text(&value))
	return value
}

func (p *params) list(key string, where places) (values []string) {
	p.get(key, where, option.List(&values))
	return values
}

func (p *params) flag(key string, otherwise bool) bool {
	p.get(key, meta, option.Bool(&otherwise))
	return otherwise
}

func (p *params) whole(key string, otherwise, least int) int {
	p.get(key, meta, option.Int(&otherwise, least, option.Unbounded))
	return otherwise
}

// choice returns one of the names; the first, if the key is not given.
func (p *params) choice(key string, where places, names ...string) string {
	chosen, meanings := names[0], map[string]string{}
	for _, name := range names {
		meanings[name] = name
	}
	p.get(key, where, option.Choice(&chosen, meanings))
	return chosen
}

// pairs reads "a=1,b=2", whose values may be secret.
func (p *params) pairs(key string, where places) map[string]string {
	all := map[string]string{}
	p.get(key, where|secret, func(text string) error {
		for pair := range strings.SplitSeq(text, ",") {
			name, value, ok := strings.Cut(pair, "=")
			if !ok {
				return errors.New(`is not a list such as "a=1,b=2"`)
			}
			all[strings.TrimSpace(name)], p.secrets = strings.TrimSpace(value), append(p.secrets, value)
		}
		return nil
	})
	return all
}

// thresholds reads the two that every type has. A target with no default is required.
func (p *params) thresholds(target string, otherwise float64, activation string) thresholds {
	t, where := thresholds{target: otherwise}, meta
	if otherwise == 0 {
		where |= required
	}
	p.get(target, where, option.Float(&t.target, 1e-9, math.MaxFloat64))
	p.get(activation, meta, option.Float(&t.activation, -math.MaxFloat64, math.MaxFloat64))
	return t
}

// ownTimeout takes milliseconds, or a duration.
func (p *params) ownTimeout() {
	p.get("timeout", meta, func(value string) error {
		if strings.Trim(value, "0123456789") == "" {
			value += "ms"
		}
		return option.Duration(&p.timeout, time.Millisecond, time.Hour)(value)
	})
}

// inert accepts keys that have no effect.
func (p *params) inert(why string, keys ...string) {
	for _, key := range keys {
		if value, _ := p.find(key, meta); value != "" {
			p.Warnf(p.path.Key(key), "has no effect: %s", why)
		}
	}
}

// checkKeys comes after a type has asked for all of its own.
func (p *params) checkKeys() {
	if !p.anyKey {
		p.inert("Rouse names the metrics itself", "metricName")
	}
	var known, absent []string
	for key, where := range p.asked {
		if where&meta != 0 {
			known = append(known, key)
		}
		if where&env != 0 {
			known = append(known, key+envSuffix)
		}
		if value, _ := p.find(key, where); where&auth != 0 && value == "" {
			absent = append(absent, key)
		}
	}
	slices.Sort(known)
	for _, key := range slices.Sorted(maps.Keys(p.trigger.Metadata)) {
		switch where := p.asked[key]; {
		case p.anyKey, slices.Contains(known, key):
		case where != 0:
			p.strays.Refusef(p.path.Key(key), "cannot stand in the metadata; give it %s", where.describe(key))
		case suggest.Hint(key, known) != "":
			p.strays.Refusef(p.path.Key(key), "unknown key%s", suggest.Hint(key, known))
		default:
			p.strays.Refusef(p.path.Key(key), "unknown key; %s takes %s", p.trigger.Type, strings.Join(known, ", "))
		}
	}
	if p.credentials == nil {
		return
	}
	// An authentication may serve triggers of several types, so only a near miss is a mistake.
	for _, name := range slices.Sorted(maps.Keys(p.credentials.parameters)) {
		if guess := suggest.Within(1, name, absent); p.asked[name] == 0 && guess != "" && len(guess) > 4 {
			p.refuse(guess, "is missing, and the authentication has %q; rename that parameter", name)
		}
	}
}
