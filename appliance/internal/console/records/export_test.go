package records

import (
	"encoding/csv"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"gantry/appliance/internal/feed"
	"gantry/pipeline/count"
)

func (r *rig) export(query string) (rows []map[string]string) {
	r.t.Helper()
	text, marked := strings.CutPrefix(r.get("/v1/events.csv?"+query).Body.String(), "\ufeff")
	records, err := csv.NewReader(strings.NewReader(text)).ReadAll()
	if err != nil || !marked {
		r.t.Fatalf("%v: %q", err, text)
	}
	for _, record := range records[1:] {
		row := map[string]string{}
		for i, cell := range record {
			row[records[0][i]] = cell
		}
		rows = append(rows, row)
	}
	return rows
}

func TestTheColumnsAreAsPromised(t *testing.T) {
	const name = `=HYPERLINK("a";1)`
	r := newRig(t, camera(name, "gate", 0))
	r.record(name, noon, count.Event{
		Kind: count.ZoneLeft, Zone: "3-4", Rule: "@Tür", Label: "-a,\nb", Track: 7, Dwell: 1500 * time.Millisecond, Box: [4]float32{0, 2, 30.6, 40},
	}, feed.Evidence{Snapshot: "/v1/evidence/a.jpg"})
	const want = "\ufefftime,local_time,camera,kind,line,zone,rule,direction,label,track,total,dwell_s," +
		"quality,reason,previous_quality,previous_reason,skipped,unclean,by,cleared_in,cleared_out,reader,from,to,count,lost_epoch," +
		"x1,y1,x2,y2,seq,epoch,id,snapshot,annotated,clip\r\n" +
		`2026-03-04T12:00:00.000Z,2026-03-04 13:00:00,"'=HYPERLINK(""a"";1)",zone_left,,'3-4,'@Tür,,"'-a,` + "\n" + `b",7,,1.5,` +
		",,,,,,,,,,,,,,0,2,31,40,1,EPOCH,ID,/v1/evidence/a.jpg,,\r\n"
	id := getJSON[page](r, "/v1/events").Events[0]["id"].(string)
	got := strings.NewReplacer(r.feed.Epoch(), "EPOCH", id, "ID").Replace(r.get("/v1/events.csv?time_zone=Europe/Berlin").Body.String())
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

// stalled is a client that takes nothing until it is let go.
type stalled struct {
	*httptest.ResponseRecorder
	reached func()
	goOn    chan struct{}
}

func (s stalled) Write(chunk []byte) (int, error) {
	s.reached()
	<-s.goOn
	return s.ResponseRecorder.Write(chunk)
}

func TestStalledDownloadsHoldUpNothing(t *testing.T) {
	r := twoCameras(t)
	for range 1100 {
		r.cross("dock", "gate", noon)
	}
	if rows := r.export("camera=dock"); len(rows) != 1100 || rows[0]["total"] != "1100" || rows[1099]["total"] != "1" {
		t.Fatalf("exported %d rows", len(rows))
	}
	var reached, ended sync.WaitGroup
	goOn := make(chan struct{})
	for range maxDownloads {
		reached.Add(1)
		ended.Go(func() {
			defer func() {
				if cause := recover(); cause != http.ErrAbortHandler { //nolint:errorlint // the server compares it so too
					t.Errorf("a download that lost its store ended with %v", cause)
				}
			}()
			r.mux.ServeHTTP(stalled{httptest.NewRecorder(), sync.OnceFunc(reached.Done), goOn}, httptest.NewRequest(http.MethodGet, "/v1/events.csv", nil))
		})
	}
	reached.Wait()
	r.cross("yard", "door", noon)
	r.expect("limit=1", "yard1")
	if answer := r.get("/v1/events.csv"); answer.Code != http.StatusTooManyRequests {
		t.Errorf("one more download: %d", answer.Code)
	}
	if err := r.feed.Close(); err != nil {
		t.Error(err)
	}
	close(goOn)
	ended.Wait()
}
