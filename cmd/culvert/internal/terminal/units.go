package terminal

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// Size is a count of bytes. It can be a flag's value.
type Size int64

func (s Size) String() string {
	if s < 1024 {
		return fmt.Sprintf("%d B", s)
	}
	value, unit := float64(s)/1024, 0
	for ; value >= 1023.95; unit++ {
		value /= 1024
	}
	return fmt.Sprintf("%.1f %ciB", value, "KMGTPE"[unit])
}

var sizeSyntax = regexp.MustCompile(`^(\d+(?:\.\d+)?) ?(?:([KMGT])(I?))?B?$`)

// Set reads sizes such as 1000, 500MB and 1.5GiB.
func (s *Size) Set(text string) error {
	parts := sizeSyntax.FindStringSubmatch(strings.ToUpper(text))
	if parts == nil {
		return fmt.Errorf("%q is not a size such as 1000, 500MB or 2GiB", text)
	}
	value, _ := strconv.ParseFloat(parts[1], 64) // too many digits give infinity
	base := 1000.0
	if parts[3] != "" {
		base = 1024
	}
	for range strings.IndexAny("KMGT", parts[2]) + 1 {
		value *= base
	}
	if value >= 1<<63 || value > 0 && value < 1 {
		return fmt.Errorf("the size %s is out of range", text)
	}
	*s = Size(value)
	return nil
}

// Type names the value in a flag's help.
func (*Size) Type() string { return "size" }
