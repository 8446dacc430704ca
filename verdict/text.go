package verdict

import (
	"fmt"
	"strconv"
	"strings"
	"text/tabwriter"
)

// String is the report as a person reads it: the verdict, each check, the
// facts, then what was not checked. It is safe to print on a terminal.
func (r *Report) String() string {
	var out strings.Builder
	fmt.Fprintf(&out, "%s: %s\n\n", r.Verdict(), Printable(r.Headline()))
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	for _, check := range r.Checks {
		fmt.Fprintf(table, "  %s\t%s\t%s\n", check.Verdict, Printable(check.Name), Printable(check.Detail))
	}
	if len(r.Facts) > 0 {
		fmt.Fprintln(table)
	}
	for _, fact := range r.Facts {
		fmt.Fprintf(table, "  %s:\t%s\n", Printable(fact.Name), Printable(fact.Value))
	}
	_ = table.Flush() // A strings.Builder cannot fail.
	if len(r.NotChecked) > 0 {
		out.WriteString("\nNot checked:\n")
	}
	for _, what := range r.NotChecked {
		fmt.Fprintf(&out, "  - %s\n", Printable(what))
	}
	return out.String()
}

// Printable escapes whatever could move the cursor, start a line or reorder
// text, so that evidence cannot forge part of a report.
func Printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if strconv.IsPrint(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return out.String()
}
