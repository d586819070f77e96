package config

// Outline returns the text of every single value by its place, such as cameras[0].password_file, for a command that
// needs the paths of a config with faults. It fails only on broken syntax, and opens no file.
func Outline(path, text string) (map[string]string, error) {
	r := &reader{faults: &Faults{File: path}}
	root := r.parse(text)
	if root == nil {
		return nil, r.faults
	}
	texts := map[string]string{}
	var collect func(*value)
	collect = func(v *value) {
		if v.kind == scalar {
			texts[v.path] = v.text
		}
		for _, item := range v.items {
			collect(item)
		}
	}
	collect(root)
	return texts, nil
}
