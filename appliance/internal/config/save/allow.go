package save

import (
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

var plainWord = regexp.MustCompile(`^[\w./-]+$`)

// commandToAllow is the shell command that lets this process write the file.
func commandToAllow(path string, file *syscall.Stat_t) string {
	groups, _ := os.Getgroups() // without them, the command changes the group too
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	return commandFor(os.Geteuid(), append([]int{os.Getegid()}, groups...), path, file)
}

// commandFor takes the user's own group first.
func commandFor(uid int, groups []int, path string, file *syscall.Stat_t) string {
	path = shellWord(path)
	switch {
	case uid == 0 || uid == int(file.Uid):
		return "sudo chmod u+w " + path
	case slices.Contains(groups, int(file.Gid)):
		return "sudo chmod g+w " + path
	}
	name := strconv.Itoa(groups[0])
	if group, err := user.LookupGroupId(name); err == nil {
		name = group.Name
	}
	return "sudo chgrp " + shellWord(name) + " " + path + " && sudo chmod g+rw " + path
}

func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
