package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"runtime/debug"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/rouse-dev/rouse/internal/suggest"
)

var errNotAnObject = errors.New("this is not a Kubernetes object, which has apiVersion and kind")

// lineError is an error at a line of the file being parsed.
type lineError struct {
	line int
	error
}

func (e lineError) Unwrap() error { return e.error }

func errorAt(line int, format string, args ...any) error {
	return lineError{line, fmt.Errorf(format, args...)}
}

// Parse returns the objects in the content of one file, be it YAML or JSON, in UTF-8 or UTF-16.
func Parse(file, dir string, content []byte) ([]*Document, error) {
	documents, err := parse(content)
	for _, d := range documents {
		d.File, d.Dir = file, dir
	}
	if at, ok := errors.AsType[lineError](err); ok {
		return documents, fmt.Errorf("%s:%d: %w", file, at.line, at.error)
	} else if err != nil {
		return documents, fmt.Errorf("%s: %w", file, err)
	}
	return documents, nil
}

func parse(content []byte) (documents []*Document, err error) {
	text, err := decodeText(content)
	if err != nil {
		return nil, err
	}
	if tooDense(text) {
		return nil, errors.New("this file has over a million values, of under eight bytes each; if that is no mistake, split it")
	}
	if len(text) > 4<<20 {
		// The parser's tree can take 30 times the text, which the collector would otherwise let double.
		defer debug.SetGCPercent(debug.SetGCPercent(50))
	}
	roots, isJSON := parseJSON(text)
	if !isJSON {
		if roots, err = parseYAML(text); err != nil {
			return nil, err
		}
	}
	budget := 4*len(text) + aliasAllowance
	for _, root := range roots {
		c := converter{lines: map[string]int{"": root.Line}, budget: &budget}
		value, err := c.convert(root, "", 0)
		if err == nil {
			documents, err = appendObjects(documents, value, c.lines, "")
		}
		if err != nil {
			return documents, err
		}
	}
	return documents, nil
}

// tooDense bounds the values by what must come before each, since the parser takes hundreds of bytes for one and cannot be stopped.
func tooDense(text []byte) bool {
	marks := 0
	for _, mark := range []string{",", "[", "{", "\n", "- ", ": ", "? "} {
		marks += bytes.Count(text, []byte(mark))
	}
	return marks > max(1<<20, len(text)/8)
}

func decodeText(content []byte) ([]byte, error) {
	fallback := encoding.Nop
	if len(content) >= 2 && content[0] == 0 {
		fallback = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	} else if len(content) >= 2 && content[1] == 0 {
		fallback = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(fallback.NewDecoder()), content)
	if err != nil {
		return nil, err
	}
	// Files that were joined keep their marks; DOS tools end a file with Ctrl-Z.
	text = []byte(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)))
	text = bytes.TrimSuffix(bytes.ReplaceAll(text, []byte("\n\ufeff"), []byte("\n")), []byte{0x1a})
	number := 0
	for line := range bytes.Lines(text) {
		if number++; !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, errorAt(number, "this is neither UTF-8 nor UTF-16 text; save the file as UTF-8")
		}
	}
	return text, nil
}

func parseYAML(text []byte) (roots []*yaml.Node, err error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, explain(err, text)
		}
		roots = append(roots, document.Content...)
	}
}

var (
	yamlError = regexp.MustCompile(`^yaml: (?:line (\d+): )?(.*)`)
	badIndent = regexp.MustCompile(`^[ -]*[\t\x{a0}]`)
)

// explain names the usual causes, of which the parser reports only the effects, often a line off.
func explain(err error, text []byte) error {
	parts := yamlError.FindStringSubmatch(err.Error())
	if parts == nil {
		return err
	}
	at, _ := strconv.Atoi(parts[1])
	at = max(at, 1)
	lines := strings.Split(string(text), "\n")
	for n := max(at-1, 1); n <= min(at+2, len(lines)); n++ {
		switch line := lines[n-1]; {
		case badIndent.MatchString(line):
			return errorAt(n, "this line is indented with a tab or a no-break space; YAML allows only plain spaces")
		case strings.Contains(line, ":\u00a0"):
			return errorAt(n, "there is a no-break space after the colon; YAML needs a plain one")
		case strings.HasPrefix(line, "```"):
			return errorAt(n, "this is a Markdown fence; remove it, and the one at the end")
		case strings.Contains(line, "{{"):
			return errorAt(n, "this looks like a template; render it first, as with helm template")
		}
	}
	return errorAt(at, "not valid YAML: %s", parts[2])
}

// appendObjects takes an object, or a list of them. The value is decoded JSON, hence any.
func appendObjects(documents []*Document, value any, lines map[string]int, path string) ([]*Document, error) {
	if value == nil {
		return documents, nil
	}
	content, _ := value.(map[string]any)
	object := &unstructured.Unstructured{Object: content}
	items, isList := value.([]any)
	if strings.HasSuffix(object.GetKind(), "List") {
		if items, isList = content["items"].([]any); isList {
			path += ".items"
		}
	}
	if isList {
		var err error
		for i := 0; i < len(items) && err == nil; i++ {
			documents, err = appendObjects(documents, items[i], lines, path+"."+strconv.Itoa(i))
		}
		return documents, err
	}
	if object.GetAPIVersion() == "" && object.GetKind() == "" {
		return documents, lineError{nearestLine(lines, path), errNotAnObject}
	}
	for _, required := range []string{"apiVersion", "kind"} {
		if text, _ := content[required].(string); text != "" {
			continue
		}
		for name := range content {
			if name != required && suggest.Closest(name, []string{required}) != "" {
				return documents, errorAt(lines[path+"."+name], "unknown field %q; did you mean %q?", name, required)
			}
		}
		return documents, errorAt(lines[path], "this object has no %s", required)
	}
	forgetServerFields(object)
	return append(documents, &Document{Unstructured: object, lines: lines, prefix: path}), nil
}

// forgetServerFields makes what kubectl get prints fit to be applied.
func forgetServerFields(object *unstructured.Unstructured) {
	delete(object.Object, "status")
	for _, name := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"} {
		unstructured.RemoveNestedField(object.Object, "metadata", name)
	}
	unstructured.RemoveNestedField(object.Object, "metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration")
}
