package store

import (
	"cmp"
	"slices"
)

// maxRun bounds how many names an insertion moves.
const maxRun = 512

// sortedSet holds names in order. The zero value is empty.
type sortedSet struct {
	runs [][]string // each sorted, never empty, and wholly before the next
}

func (s *sortedSet) empty() bool { return len(s.runs) == 0 }

// find returns where a name is or would go in a set that is not empty.
func (s *sortedSet) find(name string) (run, i int, found bool) {
	run, _ = slices.BinarySearchFunc(s.runs[:len(s.runs)-1], name, func(names []string, name string) int {
		return cmp.Compare(names[len(names)-1], name)
	})
	i, found = slices.BinarySearch(s.runs[run], name)
	return run, i, found
}

func (s *sortedSet) add(name string) {
	if s.empty() {
		s.runs = [][]string{{name}}
		return
	}
	run, i, found := s.find(name)
	if found {
		return
	}
	names := slices.Insert(s.runs[run], i, name)
	if len(names) > maxRun {
		s.runs = slices.Insert(s.runs, run+1, slices.Clone(names[maxRun/2:]))
		names = slices.Delete(names, maxRun/2, len(names))
	}
	s.runs[run] = names
}

func (s *sortedSet) remove(name string) {
	if s.empty() {
		return
	}
	if run, i, found := s.find(name); found {
		if s.runs[run] = slices.Delete(s.runs[run], i, i+1); len(s.runs[run]) == 0 {
			s.runs = slices.Delete(s.runs, run, run+1)
		}
	}
}

// next returns the first name that follows after.
func (s *sortedSet) next(after string) (name string, ok bool) {
	if s.empty() {
		return "", false
	}
	run, i, _ := s.find(after + "\x00")
	if i == len(s.runs[run]) {
		return "", false
	}
	return s.runs[run][i], true
}

// page reads the records of the names that follow after. It removes those that have expired, so that no later
// page pays for them.
func page[R interface{ Exists() bool }](
	names *sortedSet, after string, limit int, read func(string) R, remove func(string),
) (records []R) {
	for name, ok := names.next(after); ok && len(records) < limit; name, ok = names.next(name) {
		if record := read(name); record.Exists() {
			records = append(records, record)
		} else {
			remove(name)
		}
	}
	return records
}
