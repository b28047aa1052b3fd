package store

import (
	"fmt"
	"slices"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/payonce/payonce/internal/testdb"
)

func TestAnyStatementOutlivesAChangeOfTheDefaultIsolation(t *testing.T) {
	t.Parallel()
	ctx, owner := t.Context(), testdb.Pool(t)
	schema := testdb.Schema(t, owner)
	// The function stands for a statement that meets a concurrent update.
	if _, err := owner.Exec(ctx, fmt.Sprintf(`
		CREATE SCHEMA %s;
		CREATE FUNCTION %[1]s.contend(n integer) RETURNS SETOF integer LANGUAGE plpgsql AS $$ BEGIN
			IF current_setting('transaction_isolation') <> 'read committed' THEN
				RAISE serialization_failure;
			END IF;
			RETURN QUERY SELECT generate_series(1, n);
		END $$`, schema)); err != nil {
		t.Fatal(err)
	}
	pool := testdb.Connect(t, testdb.WithDefault(t, owner, "default_transaction_isolation", "serializable"))
	sql := "SELECT " + schema + ".contend($1::integer)"

	if tag, err := (&database{Pool: pool}).Exec(ctx, sql, 2); err != nil || tag.RowsAffected() != 2 {
		t.Errorf("Exec: %v, %v", tag, err)
	}
	var one int
	if err := (&database{Pool: pool}).QueryRow(ctx, sql, 1).Scan(&one); err != nil || one != 1 {
		t.Errorf("QueryRow: %d, %v", one, err)
	}
	rows, _ := (&database{Pool: pool}).Query(ctx, sql, 3)
	if got, err := pgx.CollectRows(rows, pgx.RowTo[int]); err != nil || !slices.Equal(got, []int{1, 2, 3}) {
		t.Errorf("Query: %v, %v", got, err)
	}
	var batch pgx.Batch
	batch.Queue(sql, 1)
	if err := (&database{Pool: pool}).SendBatch(ctx, &batch).Close(); err != nil {
		t.Errorf("SendBatch: %v", err)
	}
	if held := pool.Stat().AcquiredConns(); held > 0 {
		t.Errorf("%d connections were not released", held)
	}
}
