package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/spf13/cobra"

	"github.com/payonce/payonce/admin"
	"github.com/payonce/payonce/console"
	"github.com/payonce/payonce/engine"
	"github.com/payonce/payonce/internal/showcase"
	"github.com/payonce/payonce/ledger"
)

// demoWeek is how many orders the console's demo makes.
const demoWeek = 700

func (a *app) consoleCommand() *cobra.Command {
	var (
		address string
		asDemo  bool
	)
	cmd := &cobra.Command{
		Use:   "console",
		Short: "Serve the web console, for support and on call",
		Long: `Serve the web console. People sign in with a secret from 'payonce operator create'.
To act on a payment it needs that provider's settings, as the daemon does. It runs
no recovery of its own.

It speaks plain HTTP, and only on loopback unless --listen says otherwise. Put a
proxy that does TLS in front of it: elsewhere, a browser cannot sign in without.

With --demo it fills a schema of its own with a pretend shop's week, prints a
secret for each role, and removes the schema when it ends.`,
		Example: "  payonce console\n  payonce console --demo",
		Args:    cobra.NoArgs,
	}
	cmd.Flags().StringVar(&address, "listen", "127.0.0.1:8081", "the `address` to serve on")
	cmd.Flags().BoolVar(&asDemo, "demo", false, "show a pretend shop, whatever the environment says")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		listener, err := a.listen("--listen", address)
		switch {
		case err != nil:
			return err
		case listener == nil:
			return badUsage("--listen is empty: give an address such as 127.0.0.1:8081")
		case asDemo:
			return a.serveDemoConsole(cmd.Context(), listener)
		}
		eng, err := a.openActor(cmd.Context())
		if err != nil {
			return err
		}
		operators, err := admin.New(eng).Operators(cmd.Context())
		if err != nil {
			return err
		}
		a.log.Info().Str("version", buildVersion()).Strs("providers", identities(eng)).Str("listen", listener.Addr().String()).Msg("started")
		if len(operators) == 0 {
			a.log.Warn().Msg("nobody can sign in yet: run " + a.suggest("operator", "create", "--name", "NAME", "--role", "admin"))
		}
		return a.serveConsole(cmd.Context(), eng, listener, func(ctx context.Context) error {
			_ = ledger.Sum(ctx, eng) // which only spares the first visitor to the books a wait
			a.keepSumming(ctx, eng)
			return nil
		})
	}
	return cmd
}

// serveConsole serves until ctx ends, with a task beside it, and then finishes what is under way.
func (a *app) serveConsole(ctx context.Context, eng *engine.Engine, listener net.Listener, beside func(context.Context) error) error {
	site, err := console.New(eng, console.Config{Logger: a.log})
	if err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	deadline, stop := afterGrace(ctx, drainTimeout)
	defer stop()
	routes := (&health{serving: ctx, admin: admin.New(eng)}).routes()
	routes.Handle("/", site)
	server := a.serveHTTP(listener, routes, fail)
	defer server.Close()
	err = errors.Join(beside(ctx), server.Shutdown(deadline), site.Close(deadline))
	return cmp.Or(listenerFailure(ctx), err)
}

func (a *app) serveDemoConsole(ctx context.Context, listener net.Listener) error {
	if a.getenv("DATABASE_URL") == "" {
		return errors.New("the demo needs PostgreSQL: run `make console` in the source tree, which starts a throwaway one, or set DATABASE_URL")
	}
	pool, err := a.openDemoSchema(ctx)
	if err != nil {
		return err
	}
	shop, err := showcase.Open(ctx, pool, a.schema)
	if err != nil {
		return err
	}
	a.onExit(func() {
		ctx, cancel := context.WithTimeout(context.Background(), drainTimeout)
		defer cancel()
		_ = shop.Close(ctx) // its schema is about to go
	})
	a.note("Playing a week of a pretend shop, in the temporary schema %s.", a.schema)
	if err := shop.Fill(ctx, demoWeek); ctx.Err() != nil {
		return errors.New("the demo was interrupted")
	} else if err != nil {
		return err
	}
	var secrets [][]string
	for _, role := range admin.Roles() {
		_, secret, err := admin.New(shop.Engine).CreateOperator(ctx, engine.Operator{Who: a.osUser(), Why: "The demo"},
			admin.Person{Name: "demo " + string(role), Role: role, AllAccounts: true})
		if err != nil {
			return err
		}
		secrets = append(secrets, []string{"", string(role), secret})
	}
	fmt.Fprintf(a.stdout, "\nThe console is at http://%s/\nSign in with the secret of a role:\n\n", listener.Addr())
	if err := a.table(nil, secrets); err != nil {
		return err
	}
	fmt.Fprintf(a.stdout, "\nStripe has just come back from an outage. As admin, start from the overview,\nor search for %s. Ctrl-C ends it.\n", showcase.OrderRetried)
	return a.serveConsole(ctx, shop.Engine, listener, shop.Recovery.Run)
}
