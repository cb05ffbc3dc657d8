package volume

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
)

// MaxPatterns is how many patterns a list can have, with each alternative in braces counted as one.
const MaxPatterns = 64

const anyDepth = "**"

// Patterns pick files by their paths in a volume. Each is a list of path.Match patterns, one for each
// part of the path, or "**" for any number of parts. One that matches a directory picks all beneath it.
type Patterns [][]string

// ParsePatterns reads patterns that are separated by commas.
func ParsePatterns(text string) (Patterns, error) {
	written, err := expand(text)
	if err != nil {
		return nil, err
	}
	var all Patterns
	for _, one := range written {
		if one = strings.Trim(one, ` "'`); one == "" {
			continue
		}
		parts, err := parsePattern(one)
		if err != nil {
			return nil, err
		}
		all = append(all, parts)
	}
	if all == nil {
		return nil, errors.New("it holds no pattern")
	}
	return all, nil
}

func parsePattern(text string) ([]string, error) {
	if strings.HasPrefix(text, "!") || strings.Contains(text, "://") {
		return nil, fmt.Errorf("%q is not a path inside the volume", text)
	}
	parts := []string{}
	for part := range strings.SplitSeq(strings.ReplaceAll(text, "[!", "[^"), "/") {
		switch _, err := path.Match(part, ""); {
		case err != nil:
			return nil, fmt.Errorf(`%q has a bracket that is not closed, or ends in a backslash`, text)
		case part == "..":
			return nil, fmt.Errorf("%q leads out of the volume", text)
		case part == "" || part == ".":
		case part != anyDepth && strings.HasPrefix(part, anyDepth):
			parts = append(parts, anyDepth, part[1:])
		default:
			parts = append(parts, part)
		}
	}
	return parts, nil
}

// expand splits at commas, and writes out the alternatives in braces.
func expand(text string) ([]string, error) {
	var all []string
	current := []string{""}
	for at := 0; at < len(text); {
		next, length := []string{text[at : at+1]}, 1
		switch text[at] {
		case ',':
			all, current, next = append(all, current...), []string{""}, []string{""}
		case '\\':
			length = min(2, len(text)-at)
			next = []string{text[at : at+length]}
		case '{', '}':
			length = strings.IndexByte(text[at:], '}') + 1
			if length < 2 || strings.Contains(text[at+1:at+length], "{") {
				return nil, errors.New("its braces are not in pairs, or are inside other braces")
			}
			next = strings.Split(text[at+1:at+length-1], ",")
		}
		if len(all)+len(current)*len(next) > MaxPatterns {
			return nil, fmt.Errorf("it holds more than the limit of %d patterns", MaxPatterns)
		}
		var longer []string
		for _, start := range current {
			for _, end := range next {
				if length > 2 {
					end = strings.TrimSpace(end)
				}
				longer = append(longer, start+end)
			}
		}
		current, at = longer, at+length
	}
	return append(all, current...), nil
}

// Beneath returns the patterns for what is at and under one entry of the directory that p is for.
// They are empty if nothing there can be picked.
func (p Patterns) Beneath(name string) Patterns {
	var rest Patterns
	add := func(parts []string) {
		if !slices.ContainsFunc(rest, func(other []string) bool { return slices.Equal(other, parts) }) {
			rest = append(rest, parts)
		}
	}
	for _, parts := range p {
		for len(parts) > 0 && parts[0] == anyDepth {
			add(parts)
			parts = parts[1:]
		}
		if len(parts) == 0 {
			return Patterns{{}}
		}
		if matches, _ := path.Match(parts[0], name); matches {
			add(parts[1:])
		}
	}
	return rest
}

// Picked reports whether the entry that Beneath gave these patterns for is picked itself.
func (p Patterns) Picked() bool {
	return slices.ContainsFunc(p, func(parts []string) bool { return len(parts) == 0 })
}
