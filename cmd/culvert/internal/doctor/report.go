package doctor

import (
	"fmt"
	"strings"

	"github.com/culvert/culvert/cmd/culvert/internal/terminal"
)

// Verdict is the outcome of a check, as it is printed.
type Verdict string

// Only a failure stops players from connecting for certain.
const (
	Passed  Verdict = "ok"
	Warned  Verdict = "warn"
	Failed  Verdict = "FAIL"
	Skipped Verdict = "skip"
)

// Finding is the outcome of one check. Its text may have come from the network.
type Finding struct {
	Verdict Verdict
	// Subject is "broker", "fleet", or "relay" and an id.
	Subject, Check string
	Detail         string
	// Cure comes with every failure and warning.
	Cure string
}

// Report holds the findings of each subject together.
type Report []Finding

// Count returns how many findings have the verdict.
func (r Report) Count(verdict Verdict) (n int) {
	for _, finding := range r {
		if finding.Verdict == verdict {
			n++
		}
	}
	return n
}

// String names the subject on every line, so that a line still makes sense when it is picked out or pasted.
func (r Report) String() string {
	var text strings.Builder
	for i, f := range r {
		if i > 0 && f.Subject != r[i-1].Subject {
			text.WriteByte('\n')
		}
		fmt.Fprintln(&text, terminal.Printable(fmt.Sprintf("%-4s  %s  %-12s  %s", f.Verdict, f.Subject, f.Check, f.Detail)))
		if f.Cure != "" {
			fmt.Fprintln(&text, "      cure:", terminal.Printable(f.Cure))
		}
	}
	fmt.Fprintf(&text, "\n%d passed, %d failed, %d warned, %d not checked\n",
		r.Count(Passed), r.Count(Failed), r.Count(Warned), r.Count(Skipped))
	return text.String()
}

// chart collects one subject's findings, from one goroutine.
type chart struct {
	subject  string
	findings []Finding
}

func (c *chart) add(verdict Verdict, check, detail, cure string) {
	c.findings = append(c.findings, Finding{verdict, c.subject, check, detail, cure})
}

func (c *chart) pass(check, detail string)       { c.add(Passed, check, detail, "") }
func (c *chart) warn(check, detail, cure string) { c.add(Warned, check, detail, cure) }
func (c *chart) fail(check, detail, cure string) { c.add(Failed, check, detail, cure) }
func (c *chart) skip(check, reason string)       { c.add(Skipped, check, "not checked: "+reason, "") }
