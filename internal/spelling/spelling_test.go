package spelling

import "testing"

func TestAdvice(t *testing.T) {
	known := []string{"url", "fps", "password", "password_file"}
	for word, want := range map[string]string{
		"ulr":          `did you mean "url"?`,
		"FPS":          `did you mean "fps"?`,
		"max_fps":      `did you mean "fps"?`,
		"pasword":      `did you mean "password"?`,
		"passwordFile": `did you mean "password_file" or "password"?`,
		"colour":       "the keys are url, fps, password, password_file",
	} {
		if got := Advice(word, known, "keys"); got != want {
			t.Errorf("%s: got %s, want %s", word, got, want)
		}
	}
}
