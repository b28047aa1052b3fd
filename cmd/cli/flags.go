package cli

import (
	"cmp"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/payonce/payonce/admin"
	"github.com/payonce/payonce/internal/lists"
)

// require marks flags that cmd has as required.
func require(cmd *cobra.Command, flags ...string) {
	for _, name := range flags {
		must(cmd.MarkFlagRequired(name))
	}
}

// refuseEmpty keeps an unset variable from widening what cmd does, through flags whose absence means all.
func refuseEmpty(cmd *cobra.Command, names ...string) {
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		for _, name := range names {
			flag := cmd.Flags().Lookup(name)
			list, isList := flag.Value.(pflag.SliceValue)
			if isEmpty := flag.Value.String() == "" || isList && len(list.GetSlice()) == 0; flag.Changed && isEmpty {
				return badUsage("--%s is empty: give a value, or leave the flag out", name)
			}
		}
		return nil
	}
}

// completeFlag offers a flag's values to the shell.
func completeFlag[T ~string](cmd *cobra.Command, name string, values []T) {
	must(cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(asStrings(values), cobra.ShellCompDirectiveNoFileComp)))
}

// must is for errors that only a misspelt flag name in this package can cause.
func must(err error) {
	if err != nil {
		panic(err)
	}
}

func asStrings[T ~string](values []T) []string {
	return lists.Map(values, func(value T) string { return string(value) })
}

// numberFlag is a whole number above zero, always in decimal. pflag's own
// integers are octal after a leading zero, so 01250 would move 680.
type numberFlag int64

func (n *numberFlag) Type() string   { return "int" }
func (n *numberFlag) String() string { return strconv.FormatInt(int64(*n), 10) }

func (n *numberFlag) Set(text string) error {
	value, err := strconv.ParseInt(text, 10, 64)
	if err != nil || value < 1 {
		return errors.New("write a whole number above zero, in digits only")
	}
	*n = numberFlag(value)
	return nil
}

// countVar is pflag's IntVar, but always in decimal. Whoever uses the count checks its range.
func countVar(flags *pflag.FlagSet, count *int, name string, fallback int, usage string) {
	*count = fallback
	flags.Var((*countFlag)(count), name, usage)
}

type countFlag int

func (c *countFlag) Type() string   { return "int" }
func (c *countFlag) String() string { return strconv.Itoa(int(*c)) }

func (c *countFlag) Set(text string) error {
	value, err := strconv.Atoi(text)
	if err != nil {
		return errors.New("write a whole number, in digits only")
	}
	*c = countFlag(value)
	return nil
}

// durationFlag is a duration that is not negative, and may be in days.
type durationFlag time.Duration

func (d *durationFlag) Type() string { return "duration" }

func (d *durationFlag) String() string {
	if *d == 0 {
		return "0"
	}
	return time.Duration(*d).String()
}

func (d *durationFlag) Set(text string) error {
	var days uint64
	var daysErr error
	if count, rest, found := strings.Cut(text, "d"); found {
		days, daysErr = strconv.ParseUint(count, 10, 16)
		text = cmp.Or(rest, "0")
	}
	rest, err := time.ParseDuration(text)
	total := time.Duration(days)*24*time.Hour + rest
	if daysErr != nil || err != nil || rest < 0 || total < 0 {
		return errors.New("write a duration such as 90s, 15m, 2h or 3d")
	}
	*d = durationFlag(total)
	return nil
}

// timeFlag is a time with its zone, a date, which begins at midnight UTC, or a duration ago.
type timeFlag time.Time

func (t *timeFlag) Type() string { return "time" }

func (t *timeFlag) time() time.Time { return time.Time(*t) }

func (t *timeFlag) String() string {
	if time.Time(*t).IsZero() {
		return ""
	}
	return timestamp(time.Time(*t))
}

func (t *timeFlag) Set(text string) error {
	if ago := new(durationFlag); ago.Set(text) == nil && *ago > 0 {
		*t = timeFlag(time.Now().Add(-time.Duration(*ago)))
		return nil
	}
	parsed, err := admin.ParseTime(text)
	if err != nil || parsed.IsZero() {
		return errors.New("write a time with its zone, such as 2026-03-01T14:30:00Z; a UTC date, such as 2026-03-01; or how long ago, such as 2h")
	}
	*t = timeFlag(parsed)
	return nil
}
