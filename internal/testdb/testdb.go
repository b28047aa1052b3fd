// Package testdb gives each test a schema of its own on the PostgreSQL server
// that DATABASE_URL names.
package testdb

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/payonce/payonce/internal/schema"
	"github.com/payonce/payonce/migrations"
)

// URL returns DATABASE_URL, and fails the test if it is not set.
func URL(t testing.TB) string {
	t.Helper()
	url := os.Getenv("DATABASE_URL")
	if url == "" {
		t.Fatal("DATABASE_URL is not set: run `make test`, which starts a throwaway PostgreSQL")
	}
	return url
}

// Pool returns a pool that is closed when the test ends.
func Pool(t testing.TB) *pgxpool.Pool {
	t.Helper()
	pool, err := pgxpool.New(context.Background(), URL(t))
	if err != nil {
		t.Fatalf("DATABASE_URL: %v", err)
	}
	t.Cleanup(pool.Close)
	return pool
}

// Schema returns an unused schema name, and drops that schema when the test
// ends. It does not create it: migrations do.
func Schema(t testing.TB, pool *pgxpool.Pool) string {
	t.Helper()
	name := "test_" + strings.ToLower(rand.Text())
	t.Cleanup(func() {
		if _, err := pool.Exec(context.Background(), "DROP SCHEMA IF EXISTS "+name+" CASCADE"); err != nil {
			t.Errorf("drop schema %s: %v", name, err)
		}
	})
	return name
}

// Migrate applies the migrations to a schema. If the database has Citus, it
// also distributes the schema, over few shards because each takes time to make.
func Migrate(ctx context.Context, pool *pgxpool.Pool, name string) error {
	citus, err := schema.HasCitus(ctx, pool)
	if err != nil {
		return err
	}
	if citus {
		cfg := pool.Config()
		cfg.ConnConfig.RuntimeParams["citus.shard_count"] = "4"
		if pool, err = pgxpool.NewWithConfig(ctx, cfg); err != nil {
			return err
		}
		defer pool.Close()
	}
	return migrations.Up(ctx, pool, migrations.Config{Schema: name, Citus: citus})
}

// AsRole returns the settings to log in as a new role with these privileges on
// a schema's tables. It bears the schema's name, which puts that on its search path.
func AsRole(t testing.TB, admin *pgxpool.Pool, schema, privileges string) *pgxpool.Config {
	t.Helper()
	config := admin.Config()
	config.ConnConfig.User, config.ConnConfig.Password = schema, rand.Text()
	run := func(statements string) {
		if _, err := admin.Exec(context.Background(), strings.ReplaceAll(statements, "@", schema)); err != nil {
			t.Fatalf("role %s: %v", schema, err)
		}
	}
	run("CREATE ROLE @ LOGIN PASSWORD '" + config.ConnConfig.Password + "'; GRANT USAGE ON SCHEMA @ TO @; GRANT " +
		privileges + " ON ALL TABLES IN SCHEMA @ TO @")
	t.Cleanup(func() { run("DROP OWNED BY @; DROP ROLE @") })
	return config
}

// WithDefault returns the settings to log in with admin's rights and another default
// for a parameter. That is set on a new role, since PgBouncer refuses most at start-up.
func WithDefault(t testing.TB, admin *pgxpool.Pool, parameter, value string) *pgxpool.Config {
	t.Helper()
	config, role := admin.Config(), "test_"+strings.ToLower(rand.Text())
	owner := pgx.Identifier{config.ConnConfig.User}.Sanitize()
	config.ConnConfig.User, config.ConnConfig.Password = role, rand.Text()
	run := func(statements string) {
		if _, err := admin.Exec(context.Background(), statements); err != nil {
			t.Fatalf("role %s: %v", role, err)
		}
	}
	run(fmt.Sprintf("CREATE ROLE %s LOGIN PASSWORD '%s' IN ROLE %s; ALTER ROLE %[1]s SET role = %[3]s; ALTER ROLE %[1]s SET %[4]s = '%[5]s'",
		role, config.ConnConfig.Password, owner, parameter, value))
	t.Cleanup(func() { run("DROP ROLE " + role) })
	return config
}

// Database creates a database with these options of CREATE DATABASE, and drops
// it when the test ends. It returns the settings to connect to it.
func Database(t testing.TB, options string) *pgxpool.Config {
	t.Helper()
	admin, name := Pool(t), "test_"+strings.ToLower(rand.Text())
	run := func(statement string) {
		if _, err := admin.Exec(context.Background(), statement); err != nil {
			t.Fatalf("database %s: %v", name, err)
		}
	}
	run("CREATE DATABASE " + name + " TEMPLATE template0 " + options)
	t.Cleanup(func() { run("DROP DATABASE " + name + " WITH (FORCE)") })
	config := admin.Config()
	config.ConnConfig.Database = name
	return config
}

// Connect returns a pool with these settings that is closed when the test ends.
func Connect(t testing.TB, config *pgxpool.Config) *pgxpool.Pool {
	t.Helper()
	pool, err := pgxpool.NewWithConfig(context.Background(), config.Copy())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(pool.Close)
	return pool
}
