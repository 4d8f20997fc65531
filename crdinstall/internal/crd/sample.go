package crd

import (
	"fmt"
	"strings"
)

// SampleSize is how many objects a message names.
const SampleSize = 5

// Sample lists names, which are the first of total, for a message.
func Sample(names []string, total int) string {
	if more := total - len(names); more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), more)
	}
	return strings.Join(names, ", ")
}
