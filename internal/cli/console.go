package cli

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"k8s.io/apimachinery/pkg/types"
)

// console writes log records as sentences:
//
//	10:41:07.123 default/hello-00001 woke in 12ms: a request is waiting
type console struct {
	out   io.Writer
	level slog.Level
	attrs []slog.Attr
}

func newLog(out io.Writer, format string, verbose bool) (*slog.Logger, error) {
	level := slog.LevelInfo
	if verbose {
		level = slog.LevelDebug
	}
	switch format {
	case "text":
		return slog.New(console{out: out, level: level}), nil
	case "json":
		return slog.New(slog.NewJSONHandler(out, &slog.HandlerOptions{Level: level, ReplaceAttr: flatten})), nil
	}
	return nil, fmt.Errorf("--log-format %q is neither text nor json", format)
}

// flatten makes a duration seconds, and a name one string.
func flatten(_ []string, a slog.Attr) slog.Attr {
	if a.Value.Kind() == slog.KindDuration {
		return slog.Float64(a.Key, a.Value.Duration().Seconds())
	} else if name, is := a.Value.Any().(types.NamespacedName); is {
		return slog.String(a.Key, name.String())
	}
	return a
}

func (c console) Enabled(_ context.Context, level slog.Level) bool { return level >= c.level }
func (c console) WithGroup(string) slog.Handler                    { return c }

func (c console) WithAttrs(attrs []slog.Attr) slog.Handler {
	c.attrs = slices.Concat(c.attrs, attrs)
	return c
}

func (c console) Handle(_ context.Context, record slog.Record) error {
	subject, sentence := "", record.Message
	record = record.Clone()
	record.AddAttrs(c.attrs...)
	record.Attrs(func(a slog.Attr) bool {
		switch value := show(a.Value); a.Key {
		case "revision", "target":
			subject = value + " "
		case "took":
			sentence += " in " + value
		case "code":
			sentence += " with code " + value
		case "after":
			sentence += " after " + value
		case "because", "error":
			if value != "" {
				sentence += ": " + value
			}
		default:
			sentence += " " + a.Key + "=" + value
		}
		return true
	})
	_, err := fmt.Fprintf(c.out, "%s %s%s\n", record.Time.Format("15:04:05.000"), subject, sentence)
	return err
}

// show keeps a value on one line, and away from the terminal's controls.
func show(v slog.Value) string {
	if v.Kind() == slog.KindDuration {
		if d := v.Duration(); d >= time.Second {
			return d.Round(100 * time.Millisecond).String()
		}
		return v.Duration().Round(100 * time.Microsecond).String()
	}
	text := v.Resolve().String()
	if strings.ContainsFunc(text, unicode.IsControl) {
		return strconv.Quote(text)
	}
	return text
}
