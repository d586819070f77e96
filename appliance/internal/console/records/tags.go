package records

import (
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"gantry/appliance/internal/config"
	"gantry/appliance/internal/console/reply"
	"gantry/appliance/internal/taglist"
)

var tagFilterKeys = []string{"protocol", "camera", "box", "search"}

// catalogue is the tags of one config. With 32 cameras and 80 labels there are tens of thousands.
type catalogue struct {
	config *config.Config
	rows   []taglist.Row
	// words holds, for each row, the lower-case text that a search looks in.
	words []string
	// protocols are those that the config turns on.
	protocols, cameras []string
}

func (x *Records) currentCatalogue() *catalogue {
	settings := x.source.Config()
	if c := x.catalogue.Load(); c != nil && c.config == settings {
		return c
	}
	c := &catalogue{config: settings, rows: taglist.Rows(settings), protocols: []string{}, cameras: []string{}}
	for _, row := range c.rows {
		parts := []string{row.Tag(), row.Topic, row.Field, row.Description}
		if row.Protocol == taglist.Modbus {
			parts = append(parts, strconv.Itoa(row.Address), strconv.Itoa(row.Reference()))
		}
		c.words = append(c.words, strings.ToLower(strings.Join(parts, " ")))
		if !slices.Contains(c.protocols, row.Protocol) {
			c.protocols = append(c.protocols, row.Protocol)
		}
	}
	for _, camera := range settings.Cameras {
		c.cameras = append(c.cameras, camera.Name)
	}
	x.catalogue.Store(c)
	return c
}

// find returns the indexes of the rows that hold every word of the search.
func (c *catalogue) find(q *query) (found []int) {
	protocols, cameras := q.choices("protocol", taglist.MQTT, taglist.Sparkplug, taglist.Modbus), q.list("camera")
	if q.flag("box") {
		cameras = append(cameras, "")
	}
	search := strings.Fields(strings.ToLower(q.text("search")))
	for i := range c.rows {
		row := &c.rows[i]
		lacks := func(word string) bool { return !strings.Contains(c.words[i], word) }
		if allows(protocols, row.Protocol) && allows(cameras, row.Camera) && !slices.ContainsFunc(search, lacks) {
			found = append(found, i)
		}
	}
	return found
}

func allows(list []string, value string) bool { return len(list) == 0 || slices.Contains(list, value) }

type tagRow struct {
	Protocol    string `json:"protocol"`
	Camera      string `json:"camera"`
	Path        string `json:"path"`
	Topic       string `json:"topic"`
	Field       string `json:"field"`
	Address     int    `json:"address"`
	Reference   int    `json:"reference"`
	Type        string `json:"type"`
	Description string `json:"description"`
	reading
}

func (x *Records) listTags(w http.ResponseWriter, r *http.Request) {
	q := newQuery(r, slices.Concat(tagFilterKeys, []string{"offset", "limit"})...)
	offset, limit := q.number("offset", 0, math.MaxInt32, 0), q.number("limit", 1, maxLimit, defaultLimit)
	c := x.currentCatalogue()
	found := c.find(q)
	if q.err != nil {
		reply.Error(w, http.StatusBadRequest, q.err.Error())
		return
	}
	// A reload may have left fewer rows than the page has turned past.
	offset = min(offset, max(len(found)-1, 0)/limit*limit)
	values, rows := newReader(x.source), []tagRow{}
	for _, i := range found[offset:min(offset+limit, len(found))] {
		row := c.rows[i]
		rows = append(rows, tagRow{
			Protocol: row.Protocol, Camera: row.Camera, Path: row.Path, Topic: row.Topic, Field: row.Field,
			Address: row.Address, Reference: row.Reference(), Type: row.Type, Description: row.Description, reading: values.read(row),
		})
	}
	reply.JSON(w, http.StatusOK, map[string]any{
		"total": len(found), "offset": offset, "rows": rows, "protocols": c.protocols, "cameras": c.cameras,
	})
}

func (x *Records) exportTags(w http.ResponseWriter, r *http.Request) {
	q, c := newQuery(r, tagFilterKeys...), x.currentCatalogue()
	var rows []taglist.Row
	for _, i := range c.find(q) {
		rows = append(rows, c.rows[i])
	}
	if q.err != nil {
		reply.Error(w, http.StatusBadRequest, q.err.Error())
		return
	}
	offerCSV(w, "tags.csv")
	_ = taglist.WriteCSV(w, rows) // fails only if the client has gone
}
