// Command mutants shows that the simulator, the chaos run and the tests can fail.
// It takes each safeguard out in turn, by a build overlay that leaves the source
// alone, and wants an auditor to report harm, or a named test to fail.
//
// Run it from the module's root. Arguments after -- are passed to each chaos run.
package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"text/tabwriter"

	"github.com/payonce/payonce/test/chaos/audit"
)

// edit replaces text that must occur in its file exactly once.
type edit struct{ file, old, new string }

type mutant struct {
	safeguard string
	// harm is what the chaos run must find. The simulator stops at its first finding, whatever that is.
	harm  audit.Class
	edits []edit
	// test must fail, for a safeguard that no auditor can reach.
	test goTest
}

type judge struct {
	name    string
	mutants []mutant
	try     func(mutant) (verdict, found string)
}

// auditor is a program that exits with 1 if it has findings.
type auditor struct {
	program string
	args    []string
	// finding matches what shows that a mutant was caught, and captures what to print.
	finding func(mutant) string
}

func main() {
	only := flag.String("only", "", `run only the mutants whose "JUDGE: SAFEGUARD" matches this regular expression, such as "tests" or "chaos: the key"`)
	seed := flag.String("seed", "1", "the seed of each run")
	payments := flag.String("payments", "1000000", "how many simulated payments a mutant must survive")
	flag.Parse()
	chosen, err := regexp.Compile(*only)
	if err != nil {
		fmt.Fprintf(os.Stderr, "mutants: -only: %v\n", err)
		os.Exit(2)
	}
	judges := []judge{
		{"simulator", inRules, auditor{"./test/sim/simulate", []string{"-seed", *seed, "-payments", *payments},
			func(mutant) string { return `(?m)^FAIL: (.*)$` }}.try},
		{"chaos", inChaos, auditor{"./test/chaos", append([]string{"-seed", *seed}, flag.Args()...),
			func(m mutant) string { return `(?m)^ +([1-9]\d*  ` + string(m.harm) + `)$` }}.try},
		{"tests", inTests, tryTest},
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nJUDGE\tTAKEN OUT\tVERDICT\tFOUND")
	exitCode, tried := 0, 0
	for _, j := range judges {
		for _, m := range j.mutants {
			if !chosen.MatchString(j.name + ": " + m.safeguard) {
				continue
			}
			tried++
			verdict, found := j.try(m)
			fmt.Printf("%s without %s: %s\n", j.name, m.safeguard, verdict)
			if fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", j.name, m.safeguard, verdict, found); verdict != caught {
				exitCode = 1
			}
		}
	}
	if tried == 0 {
		fmt.Fprintf(os.Stderr, "mutants: -only %q matches none\n", *only)
		os.Exit(2)
	}
	_ = table.Flush()
	os.Exit(exitCode)
}

const caught, survived, notRun = "caught", "SURVIVED", "NOT RUN"

func (a auditor) try(m mutant) (verdict, found string) {
	output, err := m.run([]string{"build"}, a.program, ".", a.args...)
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s%v\n", output, err)
		return notRun, "nothing"
	}
	match := regexp.MustCompile(a.finding(m)).FindSubmatch(output)
	if match == nil {
		return survived, "nothing"
	}
	if world := failedWorld.FindSubmatch(output); world != nil && exec.Command("go", "run", a.program, "-world", string(world[1])).Run() != nil {
		return notRun, "a world that fails with the safeguard too"
	}
	return caught, string(match[1])
}

var failedWorld = regexp.MustCompile(`-world (\d+)`)

// tryTest does not count a test that fails anyway, or because the mutant's SQL is malformed.
func tryTest(m mutant) (verdict, found string) {
	only := "-test.run=^" + m.test.name + "$"
	output, err := m.run([]string{"test", "-c", "-vet=off"}, m.test.pkg, m.test.pkg, only, "-test.timeout=5m")
	failed := bytes.Contains(output, []byte("--- FAIL: "+m.test.name+" "))
	switch {
	case err != nil && !failed || malformedSQL.Match(output): // a test that fails may go on to panic
		fmt.Fprintf(os.Stderr, "%s%v\n", output, err)
		return notRun, "nothing"
	case !failed:
		return survived, "nothing"
	case exec.Command("go", "test", "-vet=off", m.test.pkg, only).Run() != nil:
		return notRun, "a test that fails with the safeguard too"
	}
	return caught, m.test.name + " fails" + string(failedAt.Find(output))
}

var (
	malformedSQL = regexp.MustCompile(`SQLSTATE 42(601|703|804|883|P01)`)
	failedAt     = regexp.MustCompile(` \w+_test\.go:\d+: .{1,100}`)
)

// run builds a package without the safeguard, by a go command, and runs it in a
// directory. It returns the output of a run that came to a verdict.
func (m mutant) run(command []string, pkg, in string, args ...string) (output []byte, err error) {
	dir, err := os.MkdirTemp("", "payonce-mutant-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	overlay, err := m.overlay(".", dir)
	if err != nil {
		return nil, err
	}
	binary := filepath.Join(dir, "mutant")
	if output, err := exec.Command("go", append(command, "-ldflags=-s -w", "-overlay", overlay, "-o", binary, pkg)...).CombinedOutput(); err != nil {
		return output, err
	}
	cmd := exec.Command(binary, args...)
	cmd.Dir = in
	output, err = cmd.CombinedOutput()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == 1 {
		err = nil // an auditor's findings, or a test's failure
	}
	return output, err
}

// overlay writes the edited files of the module at root into dir, and returns
// the path of the file that tells go of them.
func (m mutant) overlay(root, dir string) (string, error) {
	replace := map[string]string{}
	for _, e := range m.edits {
		source, err := os.ReadFile(cmp.Or(replace[e.file], filepath.Join(root, e.file))) // it may have been edited already
		if err != nil {
			return "", err
		}
		if n := strings.Count(string(source), e.old); n != 1 {
			return "", fmt.Errorf("%s has %q %d times, not once: update the mutant of %s", e.file, e.old, n, m.safeguard)
		}
		replace[e.file] = filepath.Join(dir, filepath.Base(e.file))
		if err := os.WriteFile(replace[e.file], []byte(strings.Replace(string(source), e.old, e.new, 1)), 0o600); err != nil {
			return "", err
		}
	}
	text, err := json.Marshal(struct{ Replace map[string]string }{replace})
	path := filepath.Join(dir, "overlay.json")
	return path, errors.Join(err, os.WriteFile(path, text, 0o600))
}
