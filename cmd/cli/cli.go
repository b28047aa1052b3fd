// Package cli is the payonce command line. A shop imports it to build the same
// binary with providers and hooks of its own: see [Main].
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/jackc/pgx/v5"
	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/payonce/payonce/engine"
	"github.com/payonce/payonce/internal/schema"
	"github.com/payonce/payonce/provider"
	"github.com/payonce/payonce/provider/sandbox"
)

// Config is what a shop adds to the binary. The zero value is plain payonce.
type Config struct {
	// Providers come before those that the environment turns on, so the first
	// is the default.
	Providers []provider.Provider
	// OnComplete is [engine.Config.OnComplete], for every command that drives a payment.
	OnComplete func(ctx context.Context, tx pgx.Tx, p *engine.Payment) error
	// HookName is [engine.Config.HookName].
	HookName string
	// OnEvent hears of every outcome, in the daemon and the server.
	OnEvent func(ctx context.Context, event engine.Event) error
}

// Main runs the command in os.Args, and exits. The first SIGINT or SIGTERM asks
// the command to finish what it has begun; a second one ends the process.
func Main(cfg Config) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	a := &app{cfg: cfg, binary: filepath.Base(os.Args[0]), getenv: os.Getenv, stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr}
	a.onTerminal = isTerminal(a.stdout)
	os.Exit(a.run(ctx, os.Args[1:]))
}

// app is one run of one command.
type app struct {
	cfg            Config
	binary         string // its name in suggested commands
	getenv         func(string) string
	stdin          io.Reader
	stdout, stderr io.Writer
	onTerminal     bool // of stdout

	schema   string
	sandbox  bool
	logLevel string
	json     bool
	log      zerolog.Logger

	// pretend is the provider of --sandbox, where a service has given it pages.
	pretend *sandbox.Sandbox

	// started is set once the command line has been accepted.
	started bool
	// cleanups run in reverse when the command ends.
	cleanups []func()
}

const programName = "payonce"

// addCommands lists every command under its heading in the help.
func (a *app) addCommands(root *cobra.Command) {
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	const setUp = "Set up:"
	group("Run:", a.daemonCommand(), a.serveCommand(), a.consoleCommand(), a.sandboxCommand(), a.demoCommand())
	group("Look:", a.statusCommand(), a.stuckCommand(), a.showCommand(), a.listCommand(), a.auditCommand())
	group("Act:", a.retryCommand(), a.pauseCommand(), a.resumeCommand(), a.resolveCommand(), a.correctCommand(),
		a.captureCommand(), a.voidCommand(), a.refundCommand(), a.bulkCommand(), a.claimCommand(), a.eraseCommand(), a.consumersCommand())
	group("Check the books:", a.ledgerCommand(), a.verifyCommand(), a.reconcileCommand())
	group(setUp, a.migrateCommand(), a.doctorCommand(), a.adoptCommand(), a.apikeyCommand(), a.eventURLCommand(),
		a.operatorCommand(), a.versionCommand())
	root.SetHelpCommandGroupID(setUp)
	root.SetCompletionCommandGroupID(setUp)
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   programName,
		Short: "Payments that move their money once, whatever crashes",
		Long: `Payments that move their money once, whatever crashes.

DATABASE_URL names the PostgreSQL database. A provider is on when its key is set,
and the first that is on is the default:

  STRIPE_API_KEY   with STRIPE_API_URL, STRIPE_WEBHOOK_SECRET, STRIPE_ACCOUNT
  ADYEN_API_KEY    with ADYEN_MERCHANT_ACCOUNT, ADYEN_API_URL, ADYEN_LIVE,
                   ADYEN_WEBHOOK_SECRET, ADYEN_MULTIPLE_CAPTURES,
                   ADYEN_MANUAL_SEPA_CAPTURE

Commands that only read need no provider.`,
		Example: `  payonce migrate
  payonce status
  payonce show order-8841`,
		Version:       buildVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			// Cobra would check these only after this hook.
			_, badSchema := schema.Parse(a.schema)
			err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups(), a.setUpLog(), badSchema, a.readSandbox(cmd))
			a.started = err == nil
			return err
		},
	}
	flags := root.PersistentFlags()
	flags.StringVar(&a.schema, "schema", a.getenv("PAYONCE_SCHEMA"), "PostgreSQL schema (default $PAYONCE_SCHEMA, or payonce)")
	flags.BoolVar(&a.sandbox, "sandbox", false, "use only a pretend provider, whose books last as long as this process (default $PAYONCE_SANDBOX)")
	flags.StringVar(&a.logLevel, "log-level", "info", "debug, info, warn or error")
	// Without this, "payonce --json stuck" would read stuck as the flag's value.
	root.Flags().Bool("json", false, "")
	must(root.Flags().MarkHidden("json"))
	a.addCommands(root)
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	return root
}

// takes is cobra.ExactArgs, but says what the arguments are.
func takes(n int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != n {
			return fmt.Errorf("usage: %s %s", cmd.Parent().CommandPath(), cmd.Use)
		}
		return nil
	}
}

// parent is a command that only holds others. It has to be runnable, or cobra
// would answer a misspelt subcommand with help and a zero exit code.
func parent(use, short string, children ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: use, Short: short, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(children...)
	return cmd
}
