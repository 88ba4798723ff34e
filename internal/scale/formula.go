package scale

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/vm"

	"github.com/rouse-dev/rouse/api/keda/v1alpha1"
)

// CompositeMetric stands for a formula's result.
const CompositeMetric = "composite-metric"

// Formula computes one value from those of the triggers.
type Formula struct {
	program            *vm.Program
	target, activation float64
}

// values are a formula's variables. Each is a float64, or nil for a trigger that has failed.
type values = map[string]any

// NewFormula returns nil if the spec has none.
func NewFormula(spec *v1alpha1.ScaledObjectSpec) (f *Formula, err error) {
	modifiers := &spec.Advanced.ScalingModifiers
	if modifiers.Formula == "" {
		return nil, nil
	}
	names := values{}
	for _, t := range spec.Triggers {
		if t.Name != "" && !t.IsResource() {
			names[t.Name] = 0.0
		}
	}
	// Types find a misspelt name now. The program that runs has none, so that a value may be nil.
	f = &Formula{}
	if _, err = expr.Compile(modifiers.Formula, expr.Env(names), expr.AsFloat64()); err == nil {
		f.program, err = expr.Compile(modifiers.Formula)
	}
	if err != nil {
		return nil, firstLine(err)
	}
	// The spec's validation has judged these, and no activationTarget is 0.
	f.target, _ = strconv.ParseFloat(modifiers.Target, 64)
	f.activation, _ = strconv.ParseFloat(modifiers.ActivationTarget, 64)
	return f, nil
}

func firstLine(err error) error {
	line, _, _ := strings.Cut(err.Error(), "\n")
	return errors.New(line)
}

// compose returns the one reading that takes the place of those with a name.
// If spent is not nil, a trigger for which it holds is nil in the formula.
func (f *Formula) compose(readings []Reading, spent func(*Reading) bool) Reading {
	result, known, waiting := Reading{Metric: CompositeMetric}, values{}, false
	for _, r := range readings {
		if r.Name == "" || r.Resource {
			continue
		}
		if r.At.After(result.At) {
			result.At, result.Replicas, result.Ready = r.At, r.Replicas, r.Ready
		}
		switch {
		case len(r.Measures) > 0:
			known[r.Name] = r.Measures[0].Value
		case spent != nil && spent(&r):
			known[r.Name] = nil
		case spent != nil:
			waiting = true
		default:
			waiting, result.Failures = true, max(result.Failures, r.Failures)
		}
	}
	if waiting {
		return result
	}
	value, err := f.run(known)
	switch {
	case err != nil:
		result.Failure = "the formula " + err.Error()
	case value == nil:
		result.Failures = math.MaxInt32
	default:
		result.Measures, result.Active = []Measure{{Value: *value, Target: f.target}}, *value > f.activation
	}
	return result
}

func (f *Formula) run(known values) (*float64, error) {
	result, err := expr.Run(f.program, known)
	if err != nil {
		return nil, fmt.Errorf("fails: %w", firstLine(err))
	}
	switch value := result.(type) {
	case nil:
		return nil, nil
	case int:
		return new(float64(value)), nil
	case float64:
		if !math.IsNaN(value) && !math.IsInf(value, 0) {
			return &value, nil
		}
	}
	return nil, fmt.Errorf("gives %v, which is no number to scale by", result)
}
