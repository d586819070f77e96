package runtimes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

var errNoPip = errors.New("pip, which fetches the libraries, is not installed (`apt install python3-pip`)")

// pip is the user's own, so its index, proxy and certificates apply.
type pip struct {
	command []string
	out     io.Writer
}

func findPip(ctx context.Context, out io.Writer) (pip, error) {
	for _, command := range [][]string{{"python3", "-m", "pip"}, {"pip3"}, {"pip"}} {
		p := pip{command, out}
		if p.prepare(ctx, "--version").Run() == nil {
			return p, nil
		}
	}
	if err := ctx.Err(); err != nil {
		return pip{}, err
	}
	return pip{}, errNoPip
}

func (p pip) prepare(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, p.command[0], slices.Concat(p.command[1:], args)...)
	cmd.Dir = "/" // `python3 -m` would prefer a pip.py in the working folder
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	cmd.WaitDelay = time.Second
	return cmd
}

// fetch downloads a wheel into scratch, which must be an absolute path, and checks it.
func (p pip) fetch(ctx context.Context, w wheel, scratch string) (path string, err error) {
	requirements := filepath.Join(scratch, "requirements.txt")
	if err := writeFile(requirements, fmt.Appendf(nil, "%s==%s --hash=sha256:%s\n", w.project(), w.version(), w.hash)); err != nil {
		return "", err
	}
	// With the version and platform named, any Python on any machine picks the same file.
	args := []string{"download", "--no-deps", "--only-binary", ":all:", "--require-hashes", "--no-cache-dir",
		"--disable-pip-version-check", "--python-version", "3.12", "--implementation", "cp", "--abi", "cp312"}
	for _, platform := range w.platforms() {
		args = append(args, "--platform", platform)
	}
	cmd := p.prepare(ctx, append(args, "--dest", scratch, "--requirement", requirements)...)
	cmd.Env = append(os.Environ(), "TMPDIR="+scratch) // /tmp is often a small disk in memory
	cmd.Stdout, cmd.Stderr = p.out, p.out
	fmt.Fprintf(p.out, "Downloading %s (%s)\n", w, formatSize(w.size))
	if err := cmd.Run(); ctx.Err() != nil {
		return "", ctx.Err()
	} else if err != nil {
		return "", fmt.Errorf("%w %s: %w; its own message is above", errFetch, w.file, err)
	}
	path = filepath.Join(scratch, w.file)
	if err := checkContent(ctx, path, w.size, w.hash, nil); err != nil {
		return "", fmt.Errorf("pip did not deliver %s: %w; check which index it uses with `pip config list`", w.file, err)
	}
	return path, nil
}

var errFetch = errors.New("pip could not fetch")

func (w wheel) platforms() []string {
	tags := strings.TrimSuffix(w.file, ".whl")
	return strings.Split(tags[strings.LastIndex(tags, "-")+1:], ".")
}
