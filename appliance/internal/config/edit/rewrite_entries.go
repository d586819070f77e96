package edit

import (
	"slices"
	"strings"

	"gantry/appliance/internal/config"
)

const indent = 2

func (p *pass) line(column int, content string) string {
	return p.eol + strings.Repeat(" ", column) + content
}

// itemLines gives each item a line, or if spread a line for each of its keys. Like all new lines, they start with their line end.
func (p *pass) itemLines(items []*value, column int, spread bool) string {
	var lines strings.Builder
	for _, item := range items {
		content := item.flow()
		if spread {
			content = strings.TrimSpace(p.pairLines(item.items, column+indent))
		}
		lines.WriteString(p.line(column, "- "+content))
	}
	return lines.String()
}

func (p *pass) pairLines(pairs []*value, column int) string {
	var lines strings.Builder
	for _, pair := range pairs {
		if pair.isTable() {
			lines.WriteString(p.line(column, pair.label()) + p.itemLines(pair.items, column+indent, pair.key == camerasKey))
		} else {
			lines.WriteString(p.line(column, pair.label()+" "+pair.flow()))
		}
	}
	return lines.String()
}

func (p *pass) addPairs(at site, pairs []*value) {
	var texts []string
	for _, pair := range pairs {
		texts = append(texts, pair.label()+" "+pair.flow())
		p.progress = append(p.progress, pair.settle)
	}
	if at.Flow {
		p.addInBrackets(at, texts)
		return
	}
	column := p.column(at.Start)
	end := p.blockEnd(at.End, column)
	p.put(end, end, p.pairLines(pairs, column))
}

func (p *pass) addItems(at site, items []*value, spread bool) {
	if at.Flow {
		var texts []string
		for _, item := range items {
			texts = append(texts, item.flow())
		}
		p.addInBrackets(at, texts)
		return
	}
	column := p.column(at.Start)
	end := p.blockEnd(at.End, column)
	p.put(end, end, p.itemLines(items, column, spread && !at.Entries[len(at.Entries)-1].Value.Flow))
}

// addInBrackets starts new lines if the last entry has one to itself.
func (p *pass) addInBrackets(at site, texts []string) {
	if len(texts) == 0 {
		return
	}
	if len(at.Entries) == 0 {
		p.put(at.Start+1, at.Start+1, strings.Join(texts, ", "))
		return
	}
	last := at.Entries[len(at.Entries)-1]
	end := last.Value.End
	rest, comma, lastComma := end, ",", ""
	if next := p.next(end); p.text[next] == ',' {
		rest, comma, lastComma = next+1, "", ","
	}
	if !p.startsLine(last.Start) || !p.endsLine(rest) {
		p.put(end, end, ", "+strings.Join(texts, ", "))
		return
	}
	newLine := p.line(p.column(last.Start), "")
	p.put(end, end, comma)
	p.put(p.lineEnd(rest), p.lineEnd(rest), newLine+strings.Join(texts, ","+newLine)+lastComma)
}

// drop removes the entries at these indices, with the comments on their own lines. Those above them stay.
func (p *pass) drop(at site, gone []int) {
	for _, i := range gone {
		entry := at.Entries[i]
		start, end := entry.Start, entry.Value.End
		p.uproot(start, end)
		if at.Flow {
			end = p.dropComma(end)
		}
		switch {
		case p.startsLine(start) && p.endsLine(end) && at.Form == config.List && !at.Flow:
			start, end = p.previousEnd(start), p.blockEnd(end, p.column(start))
		case p.startsLine(start) && p.endsLine(end):
			start, end = p.previousEnd(start), p.lineEnd(end)
		}
		p.put(start, end, "")
	}
	kept := len(at.Entries) - 1
	for kept >= 0 && slices.Contains(gone, kept) {
		kept--
	}
	switch {
	case !at.Flow && kept < 0 && at.Form == config.List:
		p.put(at.Lead, at.Lead, " []")
	case at.Flow && kept >= 0 && kept < len(at.Entries)-1 && p.text[p.next(at.Entries[len(at.Entries)-1].Value.End)] != ',':
		end := at.Entries[kept].Value.End
		p.put(end, p.dropComma(end), "")
	}
}

// dropComma returns the end of a comma that follows on the same line, for the caller to remove. It removes one on a later line itself.
func (p *pass) dropComma(end int) int {
	comma := p.next(end)
	switch {
	case p.text[comma] != ',':
		return end
	case comma != p.skipBlanks(end):
		p.put(comma, comma+1, "")
		return end
	case p.endsLine(comma + 1):
		return comma + 1
	}
	return p.skipBlanks(comma + 1)
}
