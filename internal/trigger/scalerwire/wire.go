// Package scalerwire reads and writes the five small messages of the gRPC service for external scalers.
// Generated code would need protoc, and be ten times as long.
package scalerwire

import (
	"errors"
	"iter"
	"maps"
	"math"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// Service comes before the name of a method.
const Service = "/externalscaler.ExternalScaler/"

// Message is one in protobuf's wire format.
type Message []byte

// With adds a field of text, or a nested message.
func (m Message) With(number protowire.Number, value []byte) Message {
	return protowire.AppendBytes(protowire.AppendTag(slices.Clip(m), number, protowire.BytesType), value)
}

// Ref names a ScaledObject, and has its trigger's metadata.
func Ref(name, namespace string, metadata map[string]string) Message {
	ref := Message{}.With(1, []byte(name)).With(2, []byte(namespace))
	for _, key := range slices.Sorted(maps.Keys(metadata)) {
		ref = ref.With(3, Message{}.With(1, []byte(key)).With(2, []byte(metadata[key])))
	}
	return ref
}

// MetricsRequest asks for one metric.
func MetricsRequest(ref Message, metric string) Message {
	return Message{}.With(1, ref).With(2, []byte(metric))
}

// fields gives the number and the encoded value of each, and ends with -1 if the rest is malformed.
func (m Message) fields() iter.Seq2[protowire.Number, []byte] {
	return func(yield func(protowire.Number, []byte) bool) {
		for len(m) > 0 {
			number, _, length := protowire.ConsumeField(m)
			if length < 0 {
				yield(-1, nil)
				return
			}
			_, _, tag := protowire.ConsumeTag(m)
			if !yield(number, m[tag:length]) {
				return
			}
			m = m[length:]
		}
	}
}

// Active reads the answer of IsActive.
func (m Message) Active() (active bool) {
	for number, value := range m.fields() {
		if n, _ := protowire.ConsumeVarint(value); number == 1 {
			active = n != 0
		}
	}
	return active
}

// Metric is a name with a target or a value. Both messages have the same fields.
type Metric struct {
	Name   string
	Number float64
}

// Metrics reads the answer of GetMetricSpec or GetMetrics. A positive fraction beats the whole number.
func (m Message) Metrics() (all []Metric) {
	for number, value := range m.fields() {
		if number != 1 {
			continue
		}
		var metric Metric
		var fraction float64
		nested, _ := protowire.ConsumeBytes(value)
		for number, value := range Message(nested).fields() {
			switch number {
			case 1:
				metric.Name, _ = protowire.ConsumeString(value)
			case 2:
				whole, _ := protowire.ConsumeVarint(value)
				metric.Number = float64(int64(whole))
			case 3:
				bits, _ := protowire.ConsumeFixed64(value)
				fraction = math.Float64frombits(bits)
			case -1:
				return nil
			}
		}
		if fraction > 0 {
			metric.Number = fraction
		}
		all = append(all, metric)
	}
	return all
}

// Codec passes a *Message through gRPC, whose interface it is that has any.
type Codec struct{}

// Name is that of the usual codec, as the other side expects.
func (Codec) Name() string { return "proto" }

// Marshal implements encoding.Codec.
func (Codec) Marshal(message any) ([]byte, error) { return *message.(*Message), nil }

// Unmarshal implements encoding.Codec.
func (Codec) Unmarshal(data []byte, message any) error {
	for number := range Message(data).fields() {
		if number < 0 {
			return errors.New("the message is malformed")
		}
	}
	*message.(*Message) = slices.Clone(data)
	return nil
}
