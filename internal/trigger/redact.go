package trigger

import (
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/rouse-dev/rouse/internal/runtime"
)

// passwordIn finds the password in a URL, in MySQL's form of one, and among PostgreSQL's settings.
var passwordIn = regexp.MustCompile(`(?i)(?:://[^:/@]*|^[^:/@]*):([^/].*)@|password\s*=\s*'?([^'\s&]+)`)

// redact is the one way for text to leave this package, whether for a status, an event or the log.
// It removes each secret, each password within any value, and the forms in which a client may quote those.
func (p *params) redact(text string) string {
	secrets, values := slices.Clone(p.secrets), slices.Collect(maps.Values(p.trigger.Metadata))
	if c := p.credentials; c != nil {
		secrets = append(secrets, c.secrets...)
		values = slices.AppendSeq(slices.AppendSeq(values, maps.Values(c.parameters)), maps.Values(c.variables))
	}
	for _, value := range values {
		for _, match := range passwordIn.FindAllStringSubmatch(value, -1) {
			secrets = append(secrets, match[1]+match[2])
		}
	}
	for _, s := range secrets {
		plain, _ := url.PathUnescape(s) // it is empty if s cannot have been escaped
		for _, form := range []string{strings.TrimSpace(s), plain} {
			secrets = append(secrets, form, url.QueryEscape(form), url.PathEscape(form), strings.Trim(strconv.Quote(form), `"`))
		}
	}
	return strings.Join(strings.Fields(runtime.Redact(text, secrets)), " ")
}
