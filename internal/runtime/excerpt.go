package runtime

import (
	"slices"
	"strings"
)

const (
	excerptLines = 10
	longestLine  = 300
	// shortestSecret keeps values such as "1" from garbling a text that they could not be guessed from.
	shortestSecret = 4
)

// Redact removes every line of every secret from a text.
func Redact(text string, secrets []string) string {
	var hidden []string
	for _, secret := range secrets {
		for line := range strings.Lines(secret) {
			if line = strings.TrimSpace(line); len(line) >= shortestSecret {
				hidden = append(hidden, line)
			}
		}
	}
	// Longest first, or a secret that contains another would be left half visible.
	slices.SortFunc(hidden, func(a, b string) int { return len(b) - len(a) })
	for _, secret := range hidden {
		text = strings.ReplaceAll(text, secret, "[secret]")
	}
	return text
}

// Excerpt makes the last of lines fit for a status: short, printable, and without any line of any secret.
func Excerpt(lines, secrets []string) string {
	var shown []string
	for line := range strings.SplitSeq(Redact(strings.Join(lines[max(0, len(lines)-excerptLines):], "\n"), secrets), "\n") {
		// Cut after redacting, or half a secret would pass.
		if len(line) > longestLine {
			line = line[:longestLine] + "..."
		}
		shown = append(shown, strings.Map(func(r rune) rune {
			if r < ' ' && r != '\t' {
				return -1
			}
			return r
		}, strings.ToValidUTF8(line, "?")))
	}
	return strings.TrimSpace(strings.Join(shown, "\n"))
}
