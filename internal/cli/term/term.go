// Package term lays out text for people, in colour only on a terminal.
package term

import (
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

// Color is an SGR code.
type Color string

// The colours.
const (
	Plain  Color = ""
	Bold   Color = "1"
	Red    Color = "31"
	Green  Color = "32"
	Yellow Color = "33"
)

// Cell is a piece of text in one colour.
type Cell struct {
	Text  string
	Color Color
}

// Cells returns a row of plain cells.
func Cells(texts ...string) []Cell {
	cells := make([]Cell, len(texts))
	for i, text := range texts {
		cells[i].Text = text
	}
	return cells
}

// Page collects output. All text is made printable, since events and logs are written by others.
type Page struct {
	color bool
	text  strings.Builder
}

// NewPage returns a page that will be written to out.
func NewPage(out io.Writer) *Page {
	file, ok := out.(*os.File)
	terminal := ok && term.IsTerminal(int(file.Fd()))
	return &Page{color: terminal && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
}

func (p *Page) String() string { return p.text.String() }

// Line adds a line.
func (p *Page) Line(color Color, text string) {
	p.text.WriteString(p.paint(Cell{text, color}) + "\n")
}

// Blank adds an empty line.
func (p *Page) Blank() { p.text.WriteString("\n") }

// Table adds rows whose columns line up.
func (p *Page) Table(indent string, rows [][]Cell) {
	widths := map[int]int{}
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell.Text))
		}
	}
	for _, row := range rows {
		line := indent
		for i, cell := range row {
			line += p.paint(cell) + strings.Repeat(" ", widths[i]-utf8.RuneCountInString(cell.Text)+2)
		}
		p.text.WriteString(strings.TrimRight(line, " ") + "\n")
	}
}

func (p *Page) paint(cell Cell) string {
	text := Printable(cell.Text)
	if !p.color || cell.Color == Plain {
		return text
	}
	return fmt.Sprintf("\x1b[%sm%s\x1b[0m", cell.Color, text)
}

// Printable replaces line breaks, escape characters and the like with spaces.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, text)
}
