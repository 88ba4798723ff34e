package cli

import (
	"encoding/json"
	"errors"
	"io"
	"strings"
	"unicode"

	"sigs.k8s.io/yaml"
)

// format is the value of -o.
type format string

func (f *format) String() string { return string(*f) }
func (*format) Type() string     { return "format" }

func (f *format) Set(value string) error {
	if value != "json" && value != "yaml" {
		return errors.New("it is neither json nor yaml")
	}
	*f = format(value)
	return nil
}

func printAs[T any](out io.Writer, f format, value T) error {
	text, err := json.MarshalIndent(value, "", "  ")
	if text = append(text, '\n'); err == nil && f == "yaml" {
		text, err = yaml.JSONToYAML(text)
	}
	if err == nil {
		_, err = out.Write(text)
	}
	return err
}

// printable keeps a user's text away from the terminal's controls.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}
