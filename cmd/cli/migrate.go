package cli

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/payonce/payonce/migrations"
)

func (a *app) migrateCommand() *cobra.Command {
	var (
		sql, citus bool
		after      int
	)
	cmd := &cobra.Command{
		Use:   "migrate",
		Short: "Create or upgrade the schema",
		Long: `Apply the migrations that are missing, all or none. It is safe to run again,
and from several machines at once.

--sql prints the SQL instead, for a migration tool of your own. It needs no
database. Run what it prints in one transaction.

--citus also distributes the payments by account over a Citus cluster. Stop
every process that uses the schema first. A distributed schema stays so; only
with --sql must you give --citus again for each upgrade.`,
		Example: `  payonce migrate
  payonce migrate status
  payonce migrate --citus
  payonce migrate --sql | psql --single-transaction "$DATABASE_URL"
  payonce migrate --sql --after 2 > upgrade.sql`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg := migrations.Config{Schema: a.schema, Citus: citus}
			switch {
			case sql:
				return a.printMigrations(cfg, after)
			case cmd.Flags().Changed("after"):
				return badUsage("--after applies only with --sql")
			}
			return a.migrate(cmd.Context(), cfg, true)
		},
	}
	cmd.Flags().BoolVar(&sql, "sql", false, "print the SQL, and apply nothing")
	cmd.Flags().BoolVar(&citus, "citus", false, "distribute the payments by account on Citus")
	cmd.Flags().IntVar(&after, "after", 0, "with --sql, leave out the migrations up to this `version`")
	a.jsonFlag(cmd)
	cmd.MarkFlagsMutuallyExclusive("sql", "json")

	status := &cobra.Command{
		Use:     "status",
		Short:   "List the migrations; exit 1 unless the schema is up to date",
		Example: "  payonce migrate status --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return couldNotTell(a.migrate(cmd.Context(), migrations.Config{Schema: a.schema}, false))
		},
	}
	a.jsonFlag(status)
	cmd.AddCommand(status)
	return cmd
}

func (a *app) printMigrations(cfg migrations.Config, after int) error {
	steps, err := migrations.All(cfg)
	if err != nil {
		return err
	}
	if latest := steps[len(steps)-1].Version; after < 0 || after > latest {
		return badUsage("--after must be from 0 to %d, the latest migration of this release", latest)
	}
	for _, step := range slices.DeleteFunc(steps, func(m migrations.Migration) bool { return m.Version <= after }) {
		if _, err := fmt.Fprintf(a.stdout, "-- payonce migration %d: %s\n%s\n", step.Version, step.Name, step.SQL); err != nil {
			return err
		}
	}
	if !cfg.Citus {
		return nil
	}
	sql, err := migrations.CitusSQL(cfg)
	if err == nil {
		_, err = fmt.Fprintf(a.stdout, "-- payonce on Citus\n%s", sql)
	}
	return err
}

// migrate lists the migrations, after applying them if so asked.
func (a *app) migrate(ctx context.Context, cfg migrations.Config, apply bool) error {
	pool, err := a.openPool(ctx)
	if err == nil && apply {
		err = migrations.Up(ctx, pool, cfg)
	}
	if err != nil {
		return err
	}
	steps, err := migrations.Status(ctx, pool, cfg)
	if err != nil {
		return err
	}
	err = printList(a, steps, []string{"VERSION", "NAME", "STATE"}, func(step migrations.Migration) []string {
		state := "pending"
		if step.Applied {
			state = "applied"
		}
		return []string{strconv.Itoa(step.Version), step.Name, state}
	})
	if err != nil {
		return err
	}
	if err := migrations.Check(ctx, pool, cfg); err != nil {
		return &exitError{exitAttention, err}
	}
	return nil
}
