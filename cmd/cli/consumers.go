package cli

import (
	"fmt"

	"github.com/spf13/cobra"
)

func (a *app) consumersCommand() *cobra.Command {
	list := &cobra.Command{
		Use:     "list",
		Short:   "List the consumers of events, and their backlogs",
		Example: "  payonce consumers list --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			eng, err := a.openReader(cmd.Context())
			if err != nil {
				return err
			}
			consumers, err := eng.Inside().Store.Consumers(cmd.Context())
			if err != nil {
				return err
			}
			if a.json {
				return a.printJSON(orEmpty(consumers))
			}
			rows := make([][]string, len(consumers))
			for i, c := range consumers {
				oldest := "-"
				if c.Backlog > 0 {
					oldest = span(eng.Inside().Store.Now().Sub(c.Oldest))
				}
				rows[i] = []string{c.Name, timestamp(c.RegisteredAt), fmt.Sprint(c.Backlog), fmt.Sprint(c.Failing), oldest, c.LastError}
			}
			return a.table([]string{"NAME", "REGISTERED", "BACKLOG", "FAILING", "OLDEST", "LAST ERROR"}, rows)
		},
	}
	a.jsonFlag(list)

	remove := &cobra.Command{
		Use:     "remove NAME --why REASON",
		Short:   "Remove a consumer, and drop the events kept for it",
		Example: "  payonce consumers remove webhook --why 'the endpoint is retired'",
		Args:    takes(1),
	}
	by := a.operatorFlags(remove)
	require(remove, "why")
	a.jsonFlag(remove)
	remove.RunE = func(cmd *cobra.Command, args []string) error {
		eng, err := a.openAsOperator(cmd, by)
		if err != nil {
			return err
		}
		removed, err := eng.Inside().Store.RemoveConsumer(cmd.Context(), args[0], by.Who, by.Why)
		if err != nil {
			return err
		}
		if !removed {
			return fmt.Errorf("no consumer is named %q: see %s", args[0], a.suggest("consumers", "list"))
		}
		if a.json {
			return a.printJSON(map[string]string{"name": args[0], "state": "removed"})
		}
		a.say("Removed %s. A process that starts with that name registers it again.", args[0])
		return nil
	}
	return parent("consumers", "List or remove the consumers of events", list, remove)
}
