package records

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"gantry/appliance/internal/console/reply"
	"gantry/appliance/internal/feed"
	"gantry/appliance/internal/sheet"
)

const (
	// maxDownloads bounds the CPU that exports take from the cameras.
	maxDownloads = 4
	chunkBytes   = 32 << 10
	// chunkPatience is how long a client may take over one chunk. A whole download has no limit.
	chunkPatience = time.Minute
)

// eventColumns are promised: a new one goes at the end.
var eventColumns = []string{
	"time", "local_time", "camera", "kind", "line", "zone", "rule", "direction", "label", "track", "total", "dwell_s",
	"quality", "reason", "previous_quality", "previous_reason", "skipped", "unclean",
	"by", "cleared_in", "cleared_out", "reader", "from", "to", "count", "lost_epoch",
	"x1", "y1", "x2", "y2", "seq", "epoch", "id", "snapshot", "annotated", "clip",
}

func eventCells(e feed.Event, zone *time.Location) []string {
	var dwell, unclean, clearedIn, clearedOut string
	if e.Dwell != 0 {
		dwell = strconv.FormatFloat(float64(e.Dwell.Milliseconds())/1000, 'f', -1, 64)
	}
	if e.Unclean {
		unclean = "true"
	}
	if e.Cleared != nil {
		clearedIn, clearedOut = strconv.FormatUint(e.Cleared.In, 10), strconv.FormatUint(e.Cleared.Out, 10)
	}
	var box [4]string
	if e.Box != [4]float32{} {
		for i, edge := range e.Box {
			box[i] = strconv.FormatFloat(float64(edge), 'f', 0, 32)
		}
	}
	text := sheet.Text
	return []string{
		e.Time.UTC().Format(timeLayout), e.Time.In(zone).Format(time.DateTime), text(e.Camera), e.Kind,
		text(e.Line), text(e.Zone), text(e.Rule), e.Direction, text(e.Label), unlessZero(e.Track), unlessZero(e.Total), dwell,
		string(e.Quality), e.Reason, string(e.PreviousQuality), e.PreviousReason, unlessZero(uint64(e.Skipped)), unclean,
		text(e.By), clearedIn, clearedOut, e.Reader, unlessZero(e.From), unlessZero(e.To), unlessZero(e.Count), e.LostEpoch,
		box[0], box[1], box[2], box[3], unlessZero(e.Seq), e.Epoch, e.ID,
		text(e.Evidence.Snapshot), text(e.Evidence.Annotated), text(e.Evidence.Clip),
	}
}

func unlessZero(n uint64) string {
	if n == 0 {
		return ""
	}
	return strconv.FormatUint(n, 10)
}

func (x *Records) exportEvents(w http.ResponseWriter, r *http.Request) {
	q := newQuery(r, slices.Concat(filterKeys, []string{"time_zone"})...)
	filter, zone := x.readFilter(q), q.zone("time_zone")
	if q.err != nil {
		reply.Error(w, http.StatusBadRequest, q.err.Error())
		return
	}
	select {
	case x.downloads <- struct{}{}:
		defer func() { <-x.downloads }()
	default:
		w.Header().Set("Retry-After", "10")
		reply.Error(w, http.StatusTooManyRequests, fmt.Sprintf("%d exports are under way, which is the limit; try again when one has ended", maxDownloads))
		return
	}
	d := &download{to: w, name: "events-" + time.Now().In(zone).Format("20060102-150405") + ".csv", zone: zone}
	if r.Method == http.MethodHead {
		offerCSV(w, d.name)
		return
	}
	if err := x.export(r.Context(), filter, d); err != nil && d.begun {
		panic(http.ErrAbortHandler) // cuts the connection, so that half a file never passes for a whole one
	} else if err != nil {
		refuseUnreadable(w, err)
	}
}

func (x *Records) export(ctx context.Context, filter feed.Filter, d *download) error {
	d.chunk.WriteString(sheet.ByteOrderMark)
	sheet.WriteRecord(&d.chunk, eventColumns...)
	for event, err := range x.source.Feed.History(ctx, filter, 0, 0) {
		if err == nil {
			err = d.add(event)
		}
		if err != nil {
			return err
		}
	}
	blind, err := x.blindAtStart(ctx, filter)
	if err != nil {
		return err
	}
	for _, event := range blind {
		if err := d.add(event); err != nil {
			return err
		}
	}
	return d.send()
}

// download sends a CSV a chunk at a time.
type download struct {
	to    http.ResponseWriter
	name  string
	zone  *time.Location
	chunk bytes.Buffer
	begun bool
}

func (d *download) add(event feed.Event) error {
	if sheet.WriteRecord(&d.chunk, eventCells(event, d.zone)...); d.chunk.Len() < chunkBytes {
		return nil
	}
	return d.send()
}

func (d *download) send() error {
	if !d.begun {
		offerCSV(d.to, d.name)
		d.begun = true
	}
	// A writer that has no deadlines leaves the server's own in force.
	_ = http.NewResponseController(d.to).SetWriteDeadline(time.Now().Add(chunkPatience))
	_, err := d.chunk.WriteTo(d.to)
	return err
}
