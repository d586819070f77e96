package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/term"

	"gantry/appliance/internal/onvif"
	"gantry/internal/textfile"
)

const maxPasswordFileBytes = 8 << 10

type discoverCommand struct {
	Addresses    []string      `arg:"" optional:"" name:"address" help:"Cameras to ask, as HOST, HOST:PORT or a URL. With none, the local networks are searched."`
	Interface    []string      `placeholder:"NAME" help:"Search only on this network interface. May be repeated."`
	Username     string        `help:"The cameras' ONVIF account. With no password given, it is asked for."`
	PasswordFile string        `xor:"password" placeholder:"FILE" help:"A file that holds the password. The printed config names it."`
	Password     string        `xor:"password" help:"The password itself, which other users of this box can then see."`
	Wait         time.Duration `default:"5s" help:"How long to listen for cameras."`
	Timeout      time.Duration `default:"30s" help:"How long one device may take to list its streams."`
	SkipVerify   bool          `help:"Accept any certificate from a camera that is asked over HTTPS."`
	JSON         bool          `name:"json" help:"Print what was found as JSON instead of config."`
}

func (c *discoverCommand) options() onvif.Options {
	return onvif.Options{Addresses: c.Addresses, Interfaces: c.Interface, Username: c.Username, Password: c.Password,
		Wait: c.Wait, Timeout: c.Timeout, SkipVerify: c.SkipVerify}
}

// Validate is called by kong, which makes its error one of the command line.
func (c *discoverCommand) Validate() error {
	if c.Username == "" && c.PasswordFile != "" {
		return errors.New("--password-file needs --username")
	}
	return c.options().Check()
}

func (c *discoverCommand) Run(ctx context.Context) error { return c.discover(ctx, os.Stdout) }

func (c *discoverCommand) discover(ctx context.Context, out io.Writer) error {
	options := c.options()
	var err error
	if options.Password, err = c.password(ctx); err != nil {
		return err
	}
	result, err := onvif.Discover(ctx, options)
	if err != nil {
		return err
	}
	if c.JSON {
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		err = encoder.Encode(result)
	} else if len(result.Devices) > 0 {
		_, err = io.WriteString(out, result.Config(c.Username, lastingPath(c.PasswordFile)))
	}
	return errors.Join(err, c.verdict(result))
}

// verdict lets a search pass with one camera, since a network also holds devices that are someone else's.
func (c *discoverCommand) verdict(result onvif.Result) error {
	if len(result.Devices) == 0 {
		return errors.New(strings.Join(append(result.Warnings, "no camera answered; a search does not cross routers, "+
			"and many cameras come with ONVIF turned off, so try: gantry discover ADDRESS"), "; "))
	}
	var failed []onvif.Device
	for _, device := range result.Devices {
		if device.Error != "" {
			failed = append(failed, device)
		}
	}
	if len(failed) == 0 || len(c.Addresses) == 0 && len(failed) < len(result.Devices) {
		return nil
	}
	reason := failed[0].Address + ": " + failed[0].Error
	if failed[0].NeedsLogin && c.Username == "" {
		reason += ", with --username and --password-file"
	}
	if len(result.Devices) == 1 {
		return errors.New(reason)
	}
	return fmt.Errorf("%d of %d devices gave no stream; the first is %s", len(failed), len(result.Devices), reason)
}

func (c *discoverCommand) password(ctx context.Context) (string, error) {
	switch {
	case c.PasswordFile != "":
		text, err := textfile.Read(c.PasswordFile, maxPasswordFileBytes)
		if err != nil {
			return "", fmt.Errorf("password file: %w", err)
		}
		if text = strings.TrimRight(text, "\n"); strings.Contains(text, "\n") {
			return "", fmt.Errorf("%s has several lines; it should hold only the password", c.PasswordFile)
		}
		return text, nil
	case c.Username == "" || c.Password != "":
		return c.Password, nil
	}
	return promptPassword(ctx, c.Username)
}

func promptPassword(ctx context.Context, username string) (string, error) {
	stdin := int(os.Stdin.Fd())
	before, err := term.GetState(stdin)
	if err != nil {
		return "", errors.New("--username needs --password-file, as there is no terminal to ask for the password on")
	}
	fmt.Fprintf(os.Stderr, "Password of %s: ", username)
	defer fmt.Fprintln(os.Stderr)
	var password []byte
	typed := make(chan error, 1)
	go func() { // a read of the terminal cannot be cancelled, so after a signal this ends with the process
		var err error
		password, err = term.ReadPassword(stdin)
		typed <- err
	}()
	select {
	case err := <-typed:
		return string(password), err
	case <-ctx.Done():
		return "", errors.Join(ctx.Err(), term.Restore(stdin, before))
	}
}

// lastingPath returns a path that a config file can name from anywhere, or "" for a pipe and the like.
func lastingPath(path string) string {
	absolute, err := filepath.Abs(path)
	if err != nil || strings.HasPrefix(absolute, "/dev/fd/") || strings.HasPrefix(absolute, "/proc/") || absolute == "/dev/stdin" {
		return ""
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	return absolute
}
