package onvif

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// defaultPasswordFile lies beside the config file.
const defaultPasswordFile = "camera.password"

// Config returns the cameras section of a config file. With a username and no passwordFile, it names a file for the user to make.
func (r Result) Config(username, passwordFile string) string {
	var out strings.Builder
	for _, warning := range r.Warnings {
		fmt.Fprintf(&out, "# Warning: %s\n", warning)
	}
	if username != "" && (passwordFile == "" || !printable(passwordFile)) {
		passwordFile = defaultPasswordFile
		fmt.Fprintf(&out, "# Save the password, on one line, as %s beside the config file.\n", passwordFile)
	}
	out.WriteString("cameras:\n")
	for i, d := range r.Devices {
		if i > 0 {
			out.WriteString("\n")
		}
		fmt.Fprintf(&out, "  # %s\n", d.describe())
		for _, note := range d.Notes {
			fmt.Fprintf(&out, "  # Note: %s\n", note)
		}
		if d.Error != "" {
			fmt.Fprintf(&out, "  # Left out: %s\n", d.Error)
		}
		for _, camera := range d.Cameras {
			camera.write(&out)
			if username != "" {
				fmt.Fprintf(&out, "    username: %s\n    password_file: %s\n", quote(username), quote(passwordFile))
			}
		}
	}
	return out.String()
}

func (c Camera) write(out *strings.Builder) {
	fmt.Fprintf(out, "  - name: %s\n", c.Name)
	if c.Title != "" {
		fmt.Fprintf(out, "    title: %s\n", quote(c.Title))
	}
	for i, p := range c.Profiles {
		switch {
		case i == 0:
			fmt.Fprintf(out, "    url: %s  # %s\n", quote(p.URL), p.describe())
		case p.playable():
			fmt.Fprintf(out, "    # url: %s  # %s\n", quote(p.URL), p.describe())
		default:
			fmt.Fprintf(out, "    # %s: %s\n", p.describe(), cmp.Or(p.Error, "Gantry cannot decode this"))
		}
	}
}

// quote takes printable text. Within single quotes, YAML gives a meaning to nothing but the quote itself.
func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

func (d Device) describe() string {
	parts := []string{d.Address, d.Name, strings.TrimSpace(d.Manufacturer + " " + d.Model)}
	if d.Serial != "" {
		parts = append(parts, "serial "+d.Serial)
	}
	return joinStated(parts)
}

func (p Profile) describe() string {
	parts := []string{cmp.Or(p.Name, p.Token), p.Encoding}
	if p.Width > 0 {
		parts = append(parts, fmt.Sprintf("%dx%d", p.Width, p.Height))
	}
	if p.FPS > 0 {
		parts = append(parts, fmt.Sprintf("%.4g fps", p.FPS))
	}
	return joinStated(parts)
}

func joinStated(parts []string) string {
	return strings.Join(slices.Compact(slices.DeleteFunc(parts, func(part string) bool { return part == "" })), ", ")
}
