package trigger

import (
	"cmp"
	"database/sql/driver"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
)

// postgresSettings are those of a connection string.
type postgresSettings map[string]string

// postgresFiles are the settings that would have the client read one of Rouse's.
var postgresFiles = []string{"passfile", "servicefile", "sslcert", "sslkey", "sslrootcert"}

func postgresQuery(p *params) reader {
	const hidden = auth | env | secret
	settings := postgresSettings{
		"host": p.text("host", meta|auth), "port": p.text("port", meta|auth), "dbname": p.text("dbName", meta|auth),
		"user": p.text("userName", meta|auth), "password": p.text("password", hidden), "sslmode": p.text("sslmode", meta|auth),
	}
	if !p.has("connection", hidden) {
		for _, key := range []string{"host", "port", "userName", "dbName"} {
			p.need(key, meta|auth, ", unless there is a connection")
		}
	}
	p.get("connection", hidden, settings.read)
	return sqlReader(settings, settings.connector, p.text("query", meta|required), p.thresholds("targetQueryValue", 0, "activationTargetQueryValue"))
}

var (
	postgresPair   = regexp.MustCompile(`^\s*([\w.]+)\s*=\s*(?:'((?:\\.|[^'\\])*)'|((?:\\.|[^\s\\'])*))\s*`)
	postgresEscape = regexp.MustCompile(`\\(.)`)
	postgresKey    = regexp.MustCompile(`^[\w.]+$`)
)

// read takes either form of a connection string. The client's own parser would fill the gaps from Rouse's environment and files.
func (s postgresSettings) read(text string) error {
	malformed := errors.New("is neither a URL such as postgresql://user:password@host:5432/database nor a list such as host=db user=me")
	if strings.HasPrefix(text, "postgres://") || strings.HasPrefix(text, "postgresql://") {
		u, err := url.Parse(text)
		if err != nil {
			return malformed
		}
		password, _ := u.User.Password()
		s["user"], s["password"], s["dbname"] = u.User.Username(), cmp.Or(password, s["password"]), strings.TrimPrefix(u.Path, "/")
		var hosts, ports []string
		for host := range strings.SplitSeq(u.Host, ",") {
			one := url.URL{Host: host}
			hosts, ports = append(hosts, one.Hostname()), append(ports, cmp.Or(one.Port(), "5432"))
		}
		s["host"], s["port"], text = strings.Join(hosts, ","), strings.Join(ports, ","), ""
		for key, values := range u.Query() {
			s[key] = values[0]
		}
	}
	for text != "" {
		pair := postgresPair.FindStringSubmatch(text)
		if pair == nil {
			return malformed
		}
		s[pair[1]], text = postgresEscape.ReplaceAllString(pair[2]+pair[3], "$1"), text[len(pair[0]):]
	}
	for key := range s {
		if !postgresKey.MatchString(key) {
			return malformed
		} else if key == "service" || slices.Contains(postgresFiles, key) {
			return fmt.Errorf("sets %s, which would read one of Rouse's own files; remove it", key)
		}
	}
	if s["host"] == "" || s["user"] == "" {
		return errors.New("needs a host and a user")
	}
	return nil
}

func (s postgresSettings) connector(through *Poller) (driver.Connector, error) {
	// Each setting that has a variable or a default file is given here, so that neither is used.
	all := postgresSettings{
		"port": "5432", "dbname": s["user"], "password": "", "sslmode": "prefer", "sslpassword": "", "sslsni": "1", "sslnegotiation": "postgres",
		"application_name": "rouse", "connect_timeout": "0", "target_session_attrs": "any", "channel_binding": "prefer",
	}
	for _, key := range postgresFiles {
		all[key] = ""
	}
	for key, value := range s {
		all[key] = cmp.Or(value, all[key])
	}
	var text strings.Builder
	for _, key := range slices.Sorted(maps.Keys(all)) {
		fmt.Fprintf(&text, "%s='%s' ", key, strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(all[key]))
	}
	config, err := pgx.ParseConfig(text.String())
	if err != nil {
		return nil, fmt.Errorf("its settings cannot be used: %w", cmp.Or(errors.Unwrap(err), errors.New("one of them has a bad value")))
	}
	maps.DeleteFunc(config.RuntimeParams, func(key, _ string) bool { return all[key] == "" })
	// A pooler such as PgBouncer keeps no prepared statement.
	config.DialFunc, config.DefaultQueryExecMode = through.dialBounded, pgx.QueryExecModeExec
	config.MaxProtocolMessageBodyLen = int(through.replyLimit()) // or it would allocate what a message announces
	return stdlib.GetConnector(*config), nil
}
