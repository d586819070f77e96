package sources

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
)

func TestABasicLoginThatACameraRepeatsIsMasked(t *testing.T) {
	for _, password := range []string{"s3cret", "s3cret1", "s3cret??>"} {
		sent := http.Request{Header: http.Header{}}
		sent.SetBasicAuth("me", password)
		said := fmt.Errorf("the camera answers %q", "bad "+sent.Header.Get("Authorization"))
		got := newMasker(&url.URL{User: url.UserPassword("me", password)}).mask(said).Error()
		if strings.TrimRight(got, `="`) != `the camera answers "bad Basic `+mask {
			t.Errorf("%s: got %s", password, got)
		}
	}
}
