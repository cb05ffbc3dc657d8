package protocol

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// Bounds on the text of a report, in bytes and lines.
const (
	maxSentence = 900
	maxLine     = 500
	maxWord     = 128
	// MaxLines is the most LastLines, and the most Names, that a report holds.
	MaxLines = 10
)

// sanitized returns a copy that is fit for events, status and terminals.
func (r Report) sanitized() Report {
	if r.State != nil {
		state := *r.State
		state.Connection = printable(state.Connection, maxLine)
		state.Phase = Phase(printable(string(state.Phase), maxWord))
		state.Recount = printable(state.Recount, maxWord)
		state.Uploads.Pending = max(state.Uploads.Pending, 0)
		state.Uploads.Names = printableLines(state.Uploads.Names)
		state.Uploads.Unknown = printable(state.Uploads.Unknown, maxSentence)
		if exit := state.Exit; exit != nil {
			state.Exit = &Exit{Cause: printable(exit.Cause, maxSentence), Fix: printable(exit.Fix, maxSentence), LastLines: printableLines(exit.LastLines)}
			state.Exit.OutOfMemory = exit.OutOfMemory || SaysOutOfMemory(exit.Cause)
		}
		r.State = &state
	}
	if notice := r.Notice; notice != nil {
		r.Notice = &Notice{
			Kind:    NoticeKind(printable(string(notice.Kind), maxWord)),
			Message: printable(notice.Message, maxSentence),
			File:    printable(notice.File, maxLine),
		}
	}
	if r.Usage != nil {
		r.Usage = new(r.Usage.sanitized())
	}
	return r
}

func printableLines(lines []string) []string {
	var result []string
	for _, line := range lines[max(0, len(lines)-MaxLines):] {
		result = append(result, printable(line, maxLine))
	}
	return result
}

func printable(text string, limit int) string {
	text = strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, text)
	if len(text) <= limit {
		return text
	}
	end := limit - len("...")
	for !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end] + "..."
}
