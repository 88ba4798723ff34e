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
)

// console writes log records as sentences:
//
//	10:41:07.123 default/hello-00001 woke in 12ms: a request is waiting
type console struct {
	out   io.Writer
	level slog.Level
	attrs []slog.Attr
}

func newConsole(out io.Writer, verbose bool) *slog.Logger {
	if verbose {
		return slog.New(console{out: out, level: slog.LevelDebug})
	}
	return slog.New(console{out: out})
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
