package trigger

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/yaml"
)

// finder returns what takes the number at a location from a document. No error of that quotes the document.
func finder(format, location string) (func(document []byte) (float64, error), error) {
	var locate func([]byte) (text string, wellFormed bool)
	switch format {
	case "json":
		locate = func(document []byte) (string, bool) { return inJSON(document, location) }
	case "yaml":
		locate = func(document []byte) (string, bool) {
			document, _ = yaml.YAMLToJSON(document) // nothing is not valid JSON either
			return inJSON(document, location)
		}
	case "xml":
		locate = func(document []byte) (string, bool) { return inXML(document, location) }
	default:
		selector, err := parseSeries(location)
		if err != nil {
			return nil, err
		}
		locate = selector.in
	}
	return func(document []byte) (float64, error) {
		text, wellFormed := locate(document)
		if text = strings.TrimSpace(text); !wellFormed {
			return 0, fmt.Errorf("the reply is not in the format %s", format)
		} else if text == "" {
			return 0, errors.New("the reply has nothing at valueLocation")
		}
		if value, err := strconv.ParseFloat(text, 64); err == nil && !math.IsNaN(value) && !math.IsInf(value, 0) {
			return value, nil
		}
		if len(text) < 30 && !strings.ContainsAny(text, "eE") { // a large exponent would take minutes
			if amount, err := resource.ParseQuantity(text); err == nil {
				return amount.AsApproximateFloat64(), nil
			}
		}
		return 0, errors.New("what the reply has at valueLocation is no number")
	}, nil
}

func inJSON(document []byte, path string) (string, bool) {
	// The standard library's check bounds the nesting.
	if !json.Valid(document) {
		return "", false
	}
	return gjson.GetBytes(document, path).String(), true
}

type element struct {
	XMLName  xml.Name
	Text     string    `xml:",chardata"`
	Children []element `xml:",any"`
}

var index = regexp.MustCompile(`\[(\d+)]`)

// inXML follows names below the root, with dots between. A number picks one of those with the name before it.
func inXML(document []byte, path string) (string, bool) {
	found := make([]element, 1)
	if xml.Unmarshal(document, &found[0]) != nil {
		return "", false
	}
	for step := range strings.SplitSeq(index.ReplaceAllString(path, ".$1"), ".") {
		if n, err := strconv.ParseUint(step, 10, 31); err == nil {
			found = found[min(int(n), len(found)):]
		} else {
			found = slices.DeleteFunc(found[0].Children, func(e element) bool { return e.XMLName.Local != step })
		}
		if len(found) == 0 {
			return "", true
		}
	}
	return found[0].Text, true
}

// series selects in Prometheus' text format. The first that matches counts.
type series struct {
	name     string
	matchers []func(labels []*dto.LabelPair) bool
}

var (
	seriesForm  = regexp.MustCompile(`^([\w:]+)\s*(?:\{(.*)})?$`)
	matcherForm = regexp.MustCompile(`^\s*(\w+)\s*(=~|!~|!=|=)\s*("(?:[^"\\]|\\.)*"|'[^']*')\s*,?\s*`)
)

func parseSeries(text string) (*series, error) {
	malformed := fmt.Errorf(`%q is not a series such as jobs{state="waiting"}`, text)
	parts := seriesForm.FindStringSubmatch(text)
	if parts == nil {
		return nil, malformed
	}
	s := &series{name: parts[1]}
	for rest := parts[2]; rest != ""; {
		m := matcherForm.FindStringSubmatch(rest)
		if m == nil {
			return nil, malformed
		}
		pattern, err := strconv.Unquote(m[3])
		if m[3][0] == '\'' || err != nil {
			pattern = m[3][1 : len(m[3])-1]
		}
		if !strings.Contains(m[2], "~") {
			pattern = regexp.QuoteMeta(pattern)
		}
		wanted, err := regexp.Compile("^(?:" + pattern + ")$")
		if err != nil {
			return nil, err
		}
		rest, s.matchers = rest[len(m[0]):], append(s.matchers, func(labels []*dto.LabelPair) bool {
			value := ""
			if i := slices.IndexFunc(labels, func(l *dto.LabelPair) bool { return l.GetName() == m[1] }); i >= 0 {
				value = labels[i].GetValue()
			}
			return wanted.MatchString(value) != (m[2][0] == '!')
		})
	}
	return s, nil
}

func (s *series) in(document []byte) (string, bool) {
	// Only its own lines are parsed. With no TYPE line, the parts of a histogram are plain series too.
	var own []byte
	for line := range bytes.Lines(document) {
		if rest, is := bytes.CutPrefix(line, []byte(s.name)); is && len(rest) > 0 && strings.ContainsRune("{ \t", rune(rest[0])) {
			own = append(append(own, bytes.TrimSpace(line)...), '\n')
		}
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(own))
	for _, metric := range families[s.name].GetMetric() {
		if !slices.ContainsFunc(s.matchers, func(matches func([]*dto.LabelPair) bool) bool { return !matches(metric.GetLabel()) }) {
			return fmt.Sprint(metric.GetUntyped().GetValue()), err == nil
		}
	}
	return "", err == nil
}
