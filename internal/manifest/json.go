package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"go.yaml.in/yaml/v3"
)

// parseJSON reads a stream of JSON values as YAML nodes. A YAML parser would not do:
// it takes neither such a stream nor the way that JSON escapes characters such as emoji.
func parseJSON(text []byte) (roots []*yaml.Node, ok bool) {
	if start := bytes.TrimSpace(text); len(start) == 0 || start[0] != '{' && start[0] != '[' {
		return nil, false
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	open := []*yaml.Node{{}}
	for line, counted := 1, int64(0); ; {
		token, err := decoder.Token()
		if len(open) > 2*maxDepth {
			return open[0].Content, true // the converter refuses it
		} else if err != nil {
			return open[0].Content, errors.Is(err, io.EOF) && len(open) == 1
		}
		line, counted = line+bytes.Count(text[counted:decoder.InputOffset()], []byte("\n")), decoder.InputOffset()
		node := &yaml.Node{Kind: yaml.ScalarNode, Line: line, Value: fmt.Sprint(token)}
		parent := open[len(open)-1]
		switch token {
		case json.Delim('}'), json.Delim(']'):
			open = open[:len(open)-1]
			continue
		case json.Delim('{'):
			node.Kind, open = yaml.MappingNode, append(open, node)
		case json.Delim('['):
			node.Kind, open = yaml.SequenceNode, append(open, node)
		case nil:
			node.Value = "null"
		}
		if _, isText := token.(string); isText {
			node.Style = yaml.DoubleQuotedStyle
		}
		parent.Content = append(parent.Content, node)
	}
}
