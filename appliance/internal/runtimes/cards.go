package runtimes

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Compute capabilities, times ten.
const (
	Pascal = 60
	Turing = 75
)

// Card is a kind of GPU.
type Card struct {
	Name string
	// Compute is the compute capability times ten, such as 61 for a GTX 1060.
	Compute int
}

func (c Card) String() string {
	return fmt.Sprintf("%s (compute %s)", c.Name, FormatCompute(c.Compute))
}

// FormatCompute writes 61 as 6.1.
func FormatCompute(compute int) string { return fmt.Sprintf("%d.%d", compute/10, compute%10) }

// FormatCUDA writes 12090 as 12.9.
func FormatCUDA(version int) string { return fmt.Sprintf("%d.%d", version/1000, version%1000/10) }

// families gives the compute capability of a name's first words. The first match counts: an RTX 4000 is Turing
// unless it is an "RTX 4000 Ada". A generation stands for its common cards.
var families = []struct {
	words   string
	compute int
}{
	{`g?b [12]00`, 100},
	{`g?b 300`, 103},
	{`(.* )?blackwell|rtx pro|(rtx )?50[5-9]0|rtx 50`, 120},
	{`hopper|h (20|[128]00)`, 90},
	{`(.* )?ada|lovelace|(rtx )?40[5-9]0|rtx 40|l (2|4|20|40)`, 89},
	{`a (30|100|800)`, 80},
	{`ampere|(rtx )?30[5-9]0|rtx (30|2050)|(rtx )?a (2|10|16|40|400|500|[1-6][05]00)`, 86},
	{`turing|(rtx )?20[6-8]0|rtx (20|[34568]000)|(gtx )?16[356]0|gtx 16|t (4|400|500|550|600|1000|1200|2000)|titan rtx`, 75},
	{`volta|g?v 100|titan v`, 70},
	{`g?p 100`, 60},
	{`(.* )?pascal|(gtx? )?10[35-8]0|gtx 10|p (4|6|40|10[246]|400|[56][02]0|[1-6][02]00)|titan xp`, 61},
	{`maxwell|gtx (9[5-8]0|750|745)|m (4|6|10|40|60|[1-6]000)|(gtx )?titan x|k (620|1200|2200)`, 50},
	{`kepler|gtx? [67]\d0|k \d+`, 35},
}

const cardChoices = `
  pascal     gtx1050 to gtx1080, p400 to p6000, p4, p40, p100
  volta      v100, titanv
  turing     gtx1630 to gtx1660, rtx2060 to rtx2080, t4, t400 to t2000
  ampere     rtx3050 to rtx3090, a400 to a6000, a2, a10, a30, a40, a100
  ada        rtx4060 to rtx4090, rtx2000ada to rtx6000ada, l4, l40
  hopper     h100, h200
  blackwell  rtx5050 to rtx5090, rtxpro4000, b200
  cpu        no card`

// ParseTarget reads the name of a card or a generation as people write it, a compute capability, or "cpu".
func ParseTarget(name string) (Target, error) {
	words := regexp.MustCompile(`[a-z]+|[0-9]+`).FindAllString(strings.ToLower(name), -1)
	text := strings.Join(words, " ")
	text = regexp.MustCompile(`^((nvidia|geforce|quadro|tesla) ?)+`).ReplaceAllString(text, "")
	text = regexp.MustCompile(`^(rtx|titan)([a-z])`).ReplaceAllString(text, "$1 $2")
	if text == "cpu" {
		return Target{}, nil
	}
	card := Card{Name: strings.Join(strings.Fields(name), " "), Compute: computeOf(text)}
	if card.Compute == 0 {
		return Target{}, fmt.Errorf("unknown card %q; name one of these cards or generations, or a compute capability such as 8.6:%s",
			name, cardChoices)
	}
	return Target{Cards: []Card{card}}, nil
}

func computeOf(text string) int {
	for _, family := range families {
		if regexp.MustCompile(`^(` + family.words + `)( |$)`).MatchString(text) {
			return family.compute
		}
	}
	if match := regexp.MustCompile(`^(?:sm |compute )?(\d\d?) ?(\d)$`).FindStringSubmatch(text); match != nil {
		compute, _ := strconv.Atoi(match[1] + match[2])
		if slices.Contains([]int{35, 37, 50, 52, 60, 61, 70, 75, 80, 86, 89, 90, 100, 103, 120}, compute) {
			return compute
		}
	}
	return 0
}

// ParseDriver turns a driver's version, such as 580 or 535.183.01, into the newest CUDA release that it serves.
func ParseDriver(version string) (int, error) {
	branch, _, _ := strings.Cut(strings.TrimLeft(strings.TrimSpace(version), "Rr"), ".")
	number, err := strconv.Atoi(branch)
	if err != nil || number < 300 || number > 999 {
		return 0, fmt.Errorf("%q is not a driver's version; give the one that nvidia-smi shows, such as 580 or 535.183.01", version)
	}
	for _, release := range []struct{ branch, cuda int }{
		{580, 13000}, {575, 12090}, {570, 12080}, {560, 12060}, {555, 12050}, {550, 12040}, {545, 12030}, {535, 12020}, {530, 12010}, {525, 12000},
	} {
		if number >= release.branch {
			return release.cuda, nil
		}
	}
	return 0, fmt.Errorf("driver %d is too old for CUDA 12; the machine needs driver 525 or newer", number)
}
