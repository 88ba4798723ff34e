package trigger

import (
	"database/sql/driver"
	"errors"
	"net"

	"github.com/go-sql-driver/mysql"
)

func mysqlQuery(p *params) reader {
	const hidden = auth | env | secret
	config := mysql.NewConfig()
	config.Net, config.Addr = "tcp", net.JoinHostPort(p.text("host", meta|auth), p.text("port", meta|auth))
	config.User, config.Passwd, config.DBName = p.text("username", meta|auth|env), p.text("password", hidden), p.text("dbName", meta|auth)
	if !p.has("connectionString", hidden) {
		for _, key := range []string{"host", "port", "dbName"} {
			p.need(key, meta|auth, ", unless there is a connectionString")
		}
		p.need("username", meta|auth|env, ", unless there is a connectionString")
	}
	p.get("connectionString", hidden, func(text string) error {
		parsed, err := mysql.ParseDSN(text)
		switch {
		case err != nil:
			return errors.New("is not of the form user:password@tcp(host:3306)/database")
		case parsed.Net != "tcp" || parsed.AllowAllFiles:
			return errors.New("would reach Rouse's own files or sockets; use tcp, with no allowAllFiles")
		case compresses(parsed):
			return errors.New("sets compress, under which a reply's size cannot be limited; remove it")
		}
		config = parsed
		return nil
	})
	p.name = "mysql-" + config.DBName
	connector := func(through *Poller) (driver.Connector, error) {
		own := config.Clone()
		own.Logger = &mysql.NopLogger{}
		if err := relayMySQL(own, through.replyLimit()); err != nil {
			return nil, err
		}
		return mysql.NewConnector(own)
	}
	return sqlReader(struct{ mysql string }{config.FormatDSN()}, connector, p.text("query", meta|required), p.thresholds("queryValue", 0, "activationQueryValue"))
}

// compresses works out a setting that the client does not show.
func compresses(config *mysql.Config) bool {
	plain := config.Clone()
	return plain.Apply(mysql.EnableCompression(false)) != nil || plain.FormatDSN() != config.FormatDSN()
}
