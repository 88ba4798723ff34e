package manifest

import (
	"math"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	maxDepth = 100
	// longestPath keeps a long key from being stored again for each value below it. No path is untracked.
	longestPath = 300
	untracked   = "?"
	// Past mostLines paths, the plain items of a list have the line of the list: a path takes more memory than its value.
	mostLines = 100_000
	// aliasAllowance is how many bytes aliases may add to a file, beyond a few times its own size.
	aliasAllowance = 1 << 20
)

// converter turns YAML nodes into decoded JSON, which is why it returns any.
type converter struct {
	lines  map[string]int
	budget *int
}

// oldBooleans are those of YAML 1.1. kubectl reads them so, and a file must mean the same to both.
var oldBooleans = map[string]bool{
	"y": true, "Y": true, "yes": true, "Yes": true, "YES": true, "on": true, "On": true, "ON": true,
	"n": false, "N": false, "no": false, "No": false, "NO": false, "off": false, "Off": false, "OFF": false,
}

func (c converter) spend(node *yaml.Node) error {
	if *c.budget -= 1 + len(node.Value); *c.budget < 0 {
		return errorAt(node.Line, "aliases make this file far larger than it is; write the values out")
	}
	return nil
}

// enter notes a field's line, and returns its path. One with too long a path has the line of what encloses it.
func (c converter) enter(path, name string, line int) string {
	if path == untracked || len(path)+len(name) > longestPath {
		return untracked
	}
	path += "." + name
	c.lines[path] = line
	return path
}

func (c converter) convert(node *yaml.Node, path string, depth int) (any, error) {
	if err := c.spend(node); err != nil {
		return nil, err
	}
	if depth > maxDepth {
		return nil, errorAt(node.Line, "this is nested more than %d deep, or an alias refers to itself", maxDepth)
	}
	switch node.Kind {
	case yaml.AliasNode:
		return c.convert(node.Alias, path, depth+1)
	case yaml.MappingNode:
		return c.mapping(node, path, depth)
	case yaml.SequenceNode:
		items := make([]any, len(node.Content))
		for i, item := range node.Content {
			itemPath := untracked
			if item.Kind != yaml.ScalarNode || len(c.lines) < mostLines {
				itemPath = c.enter(path, strconv.Itoa(i), item.Line)
			}
			var err error
			if items[i], err = c.convert(item, itemPath, depth+1); err != nil {
				return nil, err
			}
		}
		return items, nil
	default:
		return scalar(node)
	}
}

func (c converter) mapping(node *yaml.Node, path string, depth int) (map[string]any, error) {
	result, seen := map[string]any{}, map[string]int{}
	// Merged keys come first, so that the mapping's own replace them.
	for i := 0; i < len(node.Content); i += 2 {
		if node.Content[i].ShortTag() == "!!merge" {
			if err := c.merge(result, node.Content[i+1], path, depth+1); err != nil {
				return nil, err
			}
		}
	}
	for i := 0; i < len(node.Content); i += 2 {
		key := node.Content[i]
		if key.Kind == yaml.AliasNode {
			key = key.Alias
		}
		switch {
		case key.ShortTag() == "!!merge":
			continue
		case key.Kind != yaml.ScalarNode:
			return nil, errorAt(key.Line, "a key must be plain text; if this is a template, render it first")
		case strings.HasPrefix(key.Value, "\u00a0"):
			return nil, errorAt(key.Line, "this line is indented with a no-break space; YAML allows only plain spaces")
		case seen[key.Value] != 0:
			return nil, errorAt(key.Line, "duplicate key %q, first given on line %d; remove one, or put --- between two objects", key.Value, seen[key.Value])
		}
		seen[key.Value] = key.Line
		err := c.spend(key)
		if err == nil {
			result[key.Value], err = c.convert(node.Content[i+1], c.enter(path, linePath.Replace(key.Value), key.Line), depth+1)
		}
		if err != nil {
			return nil, err
		}
	}
	return result, nil
}

func (c converter) merge(into map[string]any, from *yaml.Node, path string, depth int) error {
	sources := []*yaml.Node{from}
	if from.Kind == yaml.SequenceNode {
		sources = from.Content
	}
	for _, source := range sources {
		value, err := c.convert(source, path, depth)
		if err != nil {
			return err
		}
		entries, ok := value.(map[string]any)
		if !ok {
			return errorAt(source.Line, "<< can merge only mappings")
		}
		for key, entry := range entries {
			if _, set := into[key]; !set {
				into[key] = entry
			}
		}
	}
	return nil
}

func scalar(node *yaml.Node) (any, error) {
	if truth, ok := oldBooleans[node.Value]; ok && node.Style == 0 {
		return truth, nil
	}
	var err error
	switch tag := node.ShortTag(); tag {
	case "!!null":
		return nil, nil
	case "!!str", "!!timestamp", "!!binary", "!!merge":
		return node.Value, nil
	case "!!bool":
		var truth bool
		if err = node.Decode(&truth); err == nil {
			return truth, nil
		}
	case "!!int", "!!float":
		var number float64
		var whole int64
		if tag == "!!int" && node.Decode(&whole) == nil {
			return whole, nil
		}
		if err = node.Decode(&number); err == nil && !math.IsInf(number, 0) && !math.IsNaN(number) {
			if number == math.Trunc(number) && math.Abs(number) < 1<<53 {
				return int64(number), nil // as JSON would carry it
			}
			return number, nil
		}
	}
	return nil, errorAt(node.Line, "this value (%s) has no meaning in a manifest; put it in quotes", node.ShortTag())
}
