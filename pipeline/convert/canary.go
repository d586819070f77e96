package convert

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"gantry/pipeline/infer/repository"
)

// heldRecord is a hold file as it begins. The service writes the outcome of a trial into it.
const heldRecord = `{"format":1,"state":"held"}` + "\n"

// checkCanary refuses a canary that would have nothing to stand beside, or that its promotion would not serve.
func (a *addition) checkCanary() error {
	if !a.canary {
		return nil
	}
	versions, err := a.versions(roleNetwork)
	if err != nil {
		return err
	}
	free := slices.DeleteFunc(versions, func(v int64) bool { return exists(a.path(roleNetwork, formatVersion(v), repository.HoldFile)) })
	switch {
	case len(free) == 0:
		return fmt.Errorf("a canary needs a version that serves, and %s has none there; give --name of a model that has, or leave out --canary", a.name)
	case slices.Max(free) > a.version:
		return fmt.Errorf("a canary must be later than version %d, which serves; leave out --version", slices.Max(free))
	}
	return nil
}

// lendHolds gives each staged folder with a hold file to the owner of the repository, or else of the folder that it is
// in. Root adds the models, and the service, which owns its state_dir, must be able to record a promotion.
func (t transaction) lendHolds(files []file) {
	if os.Geteuid() != 0 {
		return
	}
	for _, home := range []string{t.repository, filepath.Join(t.repository, "..")} {
		info, err := os.Stat(home)
		if err != nil {
			continue
		}
		if owner, ok := info.Sys().(*syscall.Stat_t); ok && owner.Uid != 0 {
			t.lendHoldsTo(files, int(owner.Uid))
			return
		}
	}
}

// lendHoldsTo stays inside the repository, whatever links its owner has made. A failure shows when the canary is started.
func (t transaction) lendHoldsTo(files []file, uid int) {
	root, err := os.OpenRoot(t.repository)
	if err != nil {
		return
	}
	defer root.Close()
	for _, f := range files {
		if filepath.Base(f.path) == repository.HoldFile {
			_ = root.Lchown(filepath.Join(stageFolder, stagedTree, filepath.Dir(f.path)), uid, -1)
		}
	}
}
