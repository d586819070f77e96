package publish

import (
	"encoding/json"
	"reflect"
	"testing"
	"time"

	"gantry/appliance/internal/feed"
	"gantry/pipeline"
)

// leaves lists the values of a body's JSON by path.
func leaves(t *testing.T, body any) map[string]any {
	t.Helper()
	var root any
	data, err := json.Marshal(body)
	if err != nil || json.Unmarshal(data, &root) != nil {
		t.Fatal(err)
	}
	found := map[string]any{}
	var walk func(string, any)
	walk = func(path string, value any) {
		object, ok := value.(map[string]any)
		if !ok {
			found[path[1:]] = value
		}
		for key, member := range object {
			walk(path+"/"+key, member)
		}
	}
	walk("", root)
	return found
}

// filled returns a value with no field that JSON would omit as empty.
func filled[T any]() T {
	var fill func(reflect.Value)
	fill = func(v reflect.Value) {
		switch kind := v.Kind(); {
		case !v.CanSet():
		case kind == reflect.Struct:
			for i := range v.NumField() {
				fill(v.Field(i))
			}
		case kind == reflect.Pointer:
			v.Set(reflect.New(v.Type().Elem()))
			fill(v.Elem())
		case kind == reflect.Slice:
			v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		case kind == reflect.Array:
			fill(v.Index(0))
		case kind == reflect.Bool:
			v.SetBool(true)
		case kind == reflect.String:
			v.SetString(feed.QualityChanged)
		default:
			v.Set(reflect.ValueOf(int64(time.Second)).Convert(v.Type()))
		}
	}
	var value T
	fill(reflect.ValueOf(&value).Elem())
	return value
}

func TestTheListedFieldsAreThosePublished(t *testing.T) {
	camera := dock
	camera.Title = "Dock"
	view := camera.Blank()
	view.State = good(1)
	bodies := []any{
		filled[statusBody](), newBoxBody(feed.BoxView{}, "", time.Now(), 1), newStateBody(view, 1), filled[feed.Event](),
		filled[detectionsBody](), filled[commandBody](), filled[answerBody](),
	}
	topics := Topics(Config{Detections: true, CommandToken: token}, []feed.Camera{camera})
	if len(topics) != len(bodies) || len(Topics(Config{}, []feed.Camera{camera})) != len(bodies)-3 {
		t.Fatalf("got %+v", topics)
	}
	for i, topic := range topics {
		published := leaves(t, bodies[i])
		for _, field := range topic.Fields {
			if _, present := published[field.Path]; !present {
				t.Errorf("%s: %s is listed, and not published", topic.Name, field.Path)
			}
			delete(published, field.Path)
		}
		if len(published) > 0 {
			t.Errorf("%s: not listed: %v", topic.Name, published)
		}
	}
}

func TestTheStateAgreesWithTheFeedsTags(t *testing.T) {
	camera := dock
	camera.Classifiers = []feed.Part{{Name: "sure"}, {Name: "unsure"}, {Name: "unknown"}}
	view := camera.Blank()
	view.State = good(2)
	view.State.Classes = map[string]pipeline.Class{"sure": {Label: "open", ID: 1, Confidence: 0.9}, "unsure": {ID: -1, Confidence: 0.3}}
	view.State.Blind = 1500 * time.Millisecond
	for _, fault := range []pipeline.Reason{
		pipeline.ReasonFrozen, pipeline.ReasonCovered, pipeline.ReasonDark, pipeline.ReasonBlurred, pipeline.ReasonMoved,
	} {
		view.State.Warnings = []pipeline.Reason{fault}
		published := leaves(t, newStateBody(view, 1))
		for _, tag := range view.Tags() {
			if number, ok := tag.Value.(int64); ok {
				tag.Value = float64(number)
			}
			if published[tag.Path] != tag.Value {
				t.Errorf("%s is %v, and its tag %v", tag.Path, published[tag.Path], tag.Value)
			}
		}
	}
}
