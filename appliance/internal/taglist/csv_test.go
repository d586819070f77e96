package taglist

import (
	"encoding/csv"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func written(t interface{ Fatal(...any) }, rows ...Row) string {
	var text strings.Builder
	if err := WriteCSV(&text, rows); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

func TestTheColumnsAreAsPromised(t *testing.T) {
	got := written(t,
		Row{Protocol: Modbus, Camera: "dock", Path: "heartbeat", Words: 1, Type: "uint16", Description: "a; b"},
		Row{Protocol: MQTT, Path: "online", Topic: "=site/status", Field: "online", Type: "bool", Description: `"c", d`})
	const want = "protocol,camera,tag,topic,field,address,reference,words,type,description\r\n" +
		`modbus,dock,cameras/dock/heartbeat,,,0,400001,1,uint16,"a; b"` + "\r\n" +
		`mqtt,,box/online,'=site/status,online,,,,bool,"""c"", d"` + "\r\n"
	if got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
	if got := written(t, Row{Camera: "Tür"}); !strings.HasPrefix(got, "\ufeffprotocol,") {
		t.Errorf("Excel would garble %q", got)
	}
}

func TestAnImporterGetsAnyNameBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.StringMatching(`[=@'",; 0-9a-eü入.:-]{1,8}`).Draw(t, "name")
		text := written(t, Row{Protocol: Modbus, Camera: name, Path: "zones/" + name + "/count"})
		records, err := csv.NewReader(strings.NewReader(text)).ReadAll()
		if err != nil || len(records) != 2 {
			t.Fatalf("%q: %v", text, err)
		}
		camera, tag := records[1][1], records[1][2]
		if strings.TrimPrefix(camera, "'") != name || tag != "cameras/"+name+"/zones/"+name+"/count" || strings.ContainsAny(camera[:1], "=@-") {
			t.Fatalf("read back as %q", records[1])
		}
	})
}
