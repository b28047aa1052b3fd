package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/payonce/payonce/internal/testdb"
)

var accounts = [...]string{"north", "south", "east", "west"}

// database is the run's schema, and a way to it that meets no faults.
type database struct {
	server           *testdb.Server // nil if it is not ours to crash
	url              *url.URL
	network, address string
	pool             *pgxpool.Pool
	schema           string
	apiKeys          map[string]string // by account
	ahead            time.Duration
}

func openDatabase(ctx context.Context, shared bool, secrets *canaries) (_ *database, err error) {
	db := &database{schema: "chaos_" + strings.ToLower(rand.Text()), apiKeys: map[string]string{}}
	defer func() {
		if err != nil {
			db.close()
		}
	}()
	address := os.Getenv("DATABASE_URL")
	if !shared {
		// The crash is of the server and not of the machine, so its log survives
		// without fsync. What a commit has not written out is lost all the same.
		db.server, err = testdb.NewServer(ctx, "fsync=off", "full_page_writes=off", "shared_buffers=512MB",
			"max_wal_size=128MB", "max_connections=200", "autovacuum_naptime=5s")
		if err != nil {
			return nil, err
		}
		address = db.server.URL()
	}
	if db.url, err = url.Parse(address); err != nil || db.url.User == nil {
		return nil, errors.New("DATABASE_URL must be a URL such as postgres://user@localhost:5432/database")
	}
	// A server that asks for no password ignores this one.
	if _, given := db.url.User.Password(); !given {
		db.url.User = url.UserPassword(db.url.User.Username(), secrets.plant("database password", rand.Text()))
	}
	if db.pool, err = pgxpool.New(ctx, address); err != nil {
		return nil, err
	}
	conn := db.pool.Config().ConnConfig
	db.network, db.address = pgconn.NetworkAddress(conn.Host, conn.Port)
	return db, nil
}

func (db *database) close() {
	if db.pool != nil {
		if db.server == nil {
			_, _ = db.pool.Exec(context.Background(), "DROP SCHEMA IF EXISTS "+db.schema+" CASCADE")
		}
		db.pool.Close()
	}
	if db.server != nil {
		_ = db.server.Close()
	}
}

func (db *database) sql(text string) string {
	return strings.ReplaceAll(text, "payonce.", db.schema+".")
}

// urlThrough is the database's URL for a child, by way of a proxy.
func (db *database) urlThrough(address string) string {
	u, query := *db.url, db.url.Query()
	query.Del("host")
	query.Del("port")
	query.Set("sslmode", "disable") // the proxy reads the protocol
	if !query.Has("pool_max_conns") {
		query.Set("pool_max_conns", "8")
	}
	u.Host, u.RawQuery = address, query.Encode()
	return u.String()
}

func (db *database) crash(ctx context.Context) error {
	err := db.server.Restart(ctx)
	db.pool.Reset()
	return err
}

func (db *database) advance(ctx context.Context, d time.Duration) error {
	db.ahead += d
	_, err := db.pool.Exec(ctx, db.sql(fmt.Sprintf(`CREATE OR REPLACE FUNCTION payonce.clock() RETURNS timestamptz
		LANGUAGE sql VOLATILE AS $$ SELECT clock_timestamp() + interval '%d seconds' $$`, int64(db.ahead.Seconds()))))
	return err
}

func (db *database) now(ctx context.Context) (now time.Time, err error) {
	err = db.pool.QueryRow(ctx, db.sql("SELECT payonce.clock()")).Scan(&now)
	return now, err
}

// busy lists what is under way, or has not had a turn since a time.
func (db *database) busy(ctx context.Context, since time.Time) ([]string, error) {
	return db.texts(ctx, `SELECT concat_ws(' ', 'events of', payment_id, due, tries, last_error) FROM payonce.outbox
		UNION ALL SELECT concat_ws(' ', 'notice', notice, due) FROM payonce.inbox WHERE due <= $1::timestamptz
		UNION ALL SELECT concat_ws(' ', 'lane', lane, 'of', payment_id, reason, due, holder, tries, last_error) FROM payonce.work
			WHERE due <= $1::timestamptz OR holder <> 0 OR reason IN
			('queued', 'in_flight', 'provider_error', 'provider_unavailable', 'throttled', 'hook_failing')`, since)
}

// unreadEvents lists the providers' event logs that have not been read to their end since a time.
func (db *database) unreadEvents(ctx context.Context, since time.Time) ([]string, error) {
	return db.texts(ctx, `SELECT concat_ws(' ', 'events at', identity, 'from', position) FROM payonce.event_logs
		WHERE caught_up_at IS NULL OR caught_up_at < $1::timestamptz - interval '1 minute'
		UNION ALL SELECT concat_ws(' ', 'events at', identity, 'from', position) FROM payonce.merchant_logs
		WHERE due < $1::timestamptz + interval '5 minutes'`, since)
}

// texts returns a query's one column.
func (db *database) texts(ctx context.Context, sql string, args ...any) ([]string, error) {
	rows, _ := db.pool.Query(ctx, db.sql(sql), args...) // CollectRows reports the error
	return pgx.CollectRows(rows, pgx.RowTo[string])
}

// sentOnRecord reports whether the journal has committed a send of this operation.
func (db *database) sentOnRecord(ctx context.Context, paymentID, kind string, minor int64) (recorded bool, err error) {
	err = db.pool.QueryRow(ctx, db.sql(`SELECT EXISTS (SELECT 1 FROM payonce.intents i
		JOIN payonce.journal opened ON opened.account = i.account AND opened.payment = i.payment
		JOIN payonce.journal sent ON sent.account = i.account AND sent.payment = i.payment
		WHERE i.id = $1::uuid AND opened.opens = $2::text AND $3::bigint IN (0, opened.opens_amount)
		  AND (opened.opens_sent OR sent.op = opened.version AND sent.op_status = 'sent'))`),
		strings.TrimPrefix(paymentID, "pay_"), kind, minor).Scan(&recorded)
	return recorded, err
}
