package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/payonce/payonce/engine"
	"github.com/payonce/payonce/internal/sandboxserver"
	"github.com/payonce/payonce/provider"
	"github.com/payonce/payonce/provider/sandbox/adyenwire"
)

const sandboxHelp = `Run a pretend Stripe and a pretend Adyen on loopback, with the pages that shoppers
are sent to. It needs no database, and prints the variables that point payonce
at it. Its books are kept in a file: delete that to start afresh.

Its front page lists the payments, with buttons for what a bank or your staff
can do. A program POSTs a form to /controls/NAME instead:

  pay                     payment, method: an attempt in a session
  pass-challenge, fail-challenge           payment
  clear-debit, fail-debit, return-debit    payment
  void, expire                             payment
  capture, refund, dispute                 payment, and perhaps amount
  win-dispute, lose-dispute                payment
  start-outage, end-outage, statement      provider
  token                   provider, method: what a browser library makes`

func (a *app) sandboxCommand() *cobra.Command {
	var (
		listen string
		cfg    sandboxserver.Config
	)
	cmd := &cobra.Command{
		Use:   "sandbox",
		Short: "Run a pretend Stripe and Adyen, to test every flow",
		Long:  sandboxHelp,
		Example: `  payonce sandbox --webhook-url http://127.0.0.1:8080/webhooks > sandbox.env
  curl http://127.0.0.1:8090/controls/clear-debit -d payment=pay_3f9c…`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.runSandbox(cmd.Context(), listen, cfg) },
	}
	cmd.Flags().StringVar(&listen, "listen", "127.0.0.1:8090", "a loopback `address`; port 0 picks a free one")
	cmd.Flags().StringVar(&cfg.Path, "books", "payonce-sandbox.jsonl", "the `file` that keeps the books")
	cmd.Flags().StringVar(&cfg.WebhookURL, "webhook-url", "", "webhooks go to this `URL`, followed by /stripe or /adyen")
	return cmd
}

func (a *app) runSandbox(ctx context.Context, listen string, cfg sandboxserver.Config) error {
	cfg.WebhookURL = strings.TrimSuffix(cfg.WebhookURL, "/")
	if u, err := url.Parse(cfg.WebhookURL); cfg.WebhookURL != "" && (err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https") {
		return badUsage("--webhook-url must be such as http://127.0.0.1:8080/webhooks")
	}
	if host, _, _ := net.SplitHostPort(listen); host != "localhost" && !net.ParseIP(host).IsLoopback() {
		return badUsage("--listen must be on loopback, such as 127.0.0.1:8090, since the controls need no key")
	}
	listener, err := a.listen("--listen", listen)
	if err != nil {
		return err
	}
	cfg.URL, cfg.Logger = "http://"+listener.Addr().String(), a.log
	books, err := sandboxserver.Open(cfg)
	if err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	server := a.serveHTTP(listener, books, fail)
	fmt.Fprintf(a.stdout, `export STRIPE_API_URL=%[1]s STRIPE_API_KEY=%s STRIPE_WEBHOOK_SECRET=%s
export ADYEN_API_URL=%[1]s ADYEN_API_KEY=%[4]s ADYEN_MERCHANT_ACCOUNT=%s ADYEN_MULTIPLE_CAPTURES=true
export ADYEN_WEBHOOK_SECRET=%s
`, cfg.URL, sandboxserver.StripeKey, sandboxserver.StripeWebhookSecret, adyenwire.APIKey, adyenwire.MerchantAccount, adyenwire.WebhookSecret)
	fmt.Fprintf(a.stderr, "The sandbox is at %s/\n", cfg.URL)
	if cfg.WebhookURL == "" {
		fmt.Fprintln(a.stderr, "Without --webhook-url it sends no webhooks, and a payment at Adyen cannot finish.")
	}
	books.Run(ctx)
	err = errors.Join(server.Close(), books.Close())
	return cmp.Or(listenerFailure(ctx), err)
}

// sandboxPath is where a process with --sandbox serves its provider's pages.
const sandboxPath = "/pretend"

// sandboxPages lets a browser finish the payments of a process's own sandbox.
type sandboxPages struct {
	*sandboxserver.Server
	eng *engine.Engine // set before Run
}

// openSandboxPages makes the sandbox that [app.providers] returns.
func (a *app) openSandboxPages(public net.Listener) *sandboxPages {
	address := public.Addr().(*net.TCPAddr)
	host := address.String()
	if address.IP.IsUnspecified() {
		host = "localhost:" + strconv.Itoa(address.Port)
	}
	pages := new(sandboxPages)
	// The controls show every account's payments to anybody who can reach them.
	pages.Server, a.pretend = sandboxserver.InProcess("http://"+host+sandboxPath, address.IP.IsLoopback(),
		func(ctx context.Context, n provider.Notice) error {
			return pages.eng.Notify(ctx, a.pretend.Info().Name, n)
		}, a.log)
	return pages
}

func (p *sandboxPages) mount(routes *http.ServeMux) {
	routes.Handle(sandboxPath+"/", http.StripPrefix(sandboxPath, p))
}
