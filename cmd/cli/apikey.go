package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/payonce/payonce/admin"
)

func (a *app) apikeyCommand() *cobra.Command {
	return parent("apikey", "Create, list and revoke keys for the HTTP API", a.apikeyCreate(), a.apikeyList(), a.apikeyRevoke())
}

func (a *app) apikeyCreate() *cobra.Command {
	var account string
	var scopes, merchants []string
	cmd := &cobra.Command{
		Use:   "create --account NAME",
		Short: "Create a key, and print its secret once",
		Long: `Create a key for one account, which can reach nothing outside it. It works at
once. The secret is all that goes to standard output; only its hash is stored, so
it cannot be shown again.

A key with merchants must name one of them in each payment. With '*' it may name
any merchant, or none.`,
		Example: `  SECRET=$(payonce apikey create --account shop-1)
  payonce apikey create --account shop-2 --scope read,pay --merchant acct_123`,
		Args: cobra.NoArgs,
		RunE: a.looking(func(ctx context.Context, adm *admin.Admin, _ []string) error {
			access := admin.Access{Merchants: merchants}
			for _, scope := range scopes {
				access.Scopes = append(access.Scopes, admin.Scope(scope))
			}
			key, secret, err := adm.CreateAPIKeyWith(ctx, account, access)
			if err != nil {
				return err
			}
			if a.json {
				return a.printJSON(struct {
					admin.APIKey
					Secret string `json:"secret"`
				}{key, secret})
			}
			a.note("Created %s for the account %s. Keep the secret: it is not shown again.", key.ID, key.Account)
			_, err = fmt.Fprintln(a.stdout, secret)
			return err
		}),
	}
	cmd.Flags().StringVar(&account, "account", "", "the account that the key acts as")
	cmd.Flags().StringSliceVar(&scopes, "scope", nil, "`scopes`, of read, pay, refund and options (default read,pay,refund)")
	cmd.Flags().StringSliceVar(&merchants, "merchant", nil, "the `ids` of the merchants that it may name")
	refuseEmpty(cmd, "scope", "merchant")
	completeFlag(cmd, "scope", admin.Scopes())
	require(cmd, "account")
	a.jsonFlag(cmd)
	return cmd
}

func (a *app) apikeyList() *cobra.Command {
	var account string
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List keys, revoked ones included, without their secrets",
		Example: "  payonce apikey list --account shop-1",
		Args:    cobra.NoArgs,
		RunE: a.looking(func(ctx context.Context, adm *admin.Admin, _ []string) error {
			keys, err := adm.APIKeys(ctx, account)
			if err != nil {
				return err
			}
			return printList(a, keys, apikeyHeader, apikeyRow)
		}),
	}
	cmd.Flags().StringVar(&account, "account", "", "only this account's keys")
	a.jsonFlag(cmd)
	return cmd
}

func (a *app) apikeyRevoke() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "revoke ID",
		Short:   "Revoke a key; every server refuses it within a second",
		Example: "  payonce apikey revoke key_3f9a1c0b7d2e4a56",
		Args:    takes(1),
		RunE: a.looking(func(ctx context.Context, adm *admin.Admin, args []string) error {
			key, err := adm.RevokeAPIKey(ctx, args[0])
			if errors.Is(err, admin.ErrNoAPIKey) { // the argument is not repeated: it may be a secret
				return fmt.Errorf("%w: give an id from '%s', not a secret", err, a.suggest("apikey", "list"))
			}
			if err != nil {
				return err
			}
			if a.json {
				return a.printJSON(key)
			}
			return a.table(apikeyHeader, [][]string{apikeyRow(key)})
		}),
	}
	a.jsonFlag(cmd)
	return cmd
}

var apikeyHeader = []string{"ID", "ACCOUNT", "CREATED", "REVOKED", "SCOPES", "MERCHANTS"}

func apikeyRow(key admin.APIKey) []string {
	revoked := "no"
	if key.RevokedAt != nil {
		revoked = timestamp(*key.RevokedAt)
	}
	scopes := strings.Trim(fmt.Sprint(key.Scopes), "[]")
	return []string{key.ID, key.Account, timestamp(key.CreatedAt), revoked, scopes, strings.Join(key.Merchants, " ")}
}
