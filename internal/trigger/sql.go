package trigger

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"math"
	"strconv"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/rouse-dev/rouse/internal/scale"
)

// sqlReader runs a query that gives one number. database tells one login from another.
func sqlReader[K any](database K, connector func(*Poller) (driver.Connector, error), query string, levels thresholds) reader {
	return func(ctx context.Context, w *world) (scale.Sample, error) {
		db, err := shared(w, database, func() (*sql.DB, func(), error) {
			c, err := connector(w.Poller)
			if err != nil {
				return nil, nil, err
			}
			// There is no limit on those in use, or slow queries would hold up the others.
			db := sql.OpenDB(c)
			db.SetMaxIdleConns(idleConnections)
			return db, func() { _ = db.Close() }, nil
		})
		if err != nil {
			return scale.Sample{}, err
		}
		// As text, since an error in converting it would quote what the database holds.
		var text sql.NullString
		switch err := db.QueryRowContext(ctx, query).Scan(&text); {
		case errors.As(err, new(*pgproto3.ExceededMaxBodyLenErr)):
			return scale.Sample{}, errTooLong(w.replyLimit())
		case errors.Is(err, sql.ErrNoRows), err == nil && !text.Valid:
			return scale.Sample{}, errors.New("the query gives no row, or NULL; if that means 0, say so with COALESCE")
		case err != nil:
			return scale.Sample{}, err
		}
		value, err := strconv.ParseFloat(text.String, 64)
		if err != nil || math.IsNaN(value) || math.IsInf(value, 0) {
			return scale.Sample{}, errors.New("the query's result is no number")
		}
		return levels.sample(value), nil
	}
}
