package sandbox

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/procura/procura/internal/sandbox/inside"
	"github.com/procura/procura/internal/shell"
)

// For a free command, which the classifier has shown to open no credential file, the search for them goes level by
// level until its budget is spent, so that starting takes no longer in a large project. An entry costs 1. The top folder is always read whole.
const (
	quickBudget = 1500
	homeBudget  = 30000 // for a thorough search of a folder that holds the home folder, and so is no project
	folderCost  = 20
	maxNested   = 32 // each costs several mounts
)

// unsearched folders hold other people's code, or keys that tests need and that guard nothing.
func unsearched() []string {
	return []string{".git", "node_modules", "vendor", ".venv", "venv", "target", "testdata", "fixtures", "__pycache__"}
}

// hideCredentials hides the project's credential files. One that git tracks is locked instead of shown empty, or
// `git commit -a` would record it as emptied.
func (p Project) hideCredentials(spec *Spec, repo repository) error {
	spec.Hide = append(spec.Hide, p.credentialsAbove()...)
	found, nested, err := p.search()
	if len(spec.Write) > 0 {
		p.protectNested(spec, nested)
	}
	if err != nil || len(found) == 0 {
		return err
	}
	tracked := repo.tracker()
	for _, name := range found {
		if tracked(name) {
			spec.Lock = append(spec.Lock, filepath.Join(p.Dir, name))
		} else {
			spec.Hide = append(spec.Hide, filepath.Join(p.Dir, name))
		}
	}
	if len(spec.Lock) > 0 {
		spec.trustSizeAndAge()
	}
	return nil
}

// protectNested covers the first few repositories in subfolders, which git obeys too.
func (p Project) protectNested(spec *Spec, nested []string) {
	dirs, protected := []string{p.Dir}, 0
	for _, dir := range nested {
		dir = filepath.Join(p.Dir, dir)
		if dirs = append(dirs, dir); protected < maxNested {
			if names := findRepository(dir).runsLater(); len(names) > 0 {
				spec.ReadOnly, protected = append(spec.ReadOnly, names...), protected+1
			}
		}
	}
	if p.Writable {
		spec.repositories = dirs
	}
}

// search returns the credential files, and the subfolders that may hold a repository, as paths from the project's top.
func (p Project) search() (found, nested []string, err error) {
	budget := quickBudget
	if p.Thorough && within(p.Home, p.Dir) {
		budget = homeBudget
	} else if p.Thorough {
		budget = math.MaxInt
	}
	top := p.searchFolder(".", -1)
	if top.err != nil {
		return nil, nil, fmt.Errorf("looking for credential files: %w", top.err)
	}
	found, budget = top.credentials, budget-top.cost
	for pending := top.folders; len(pending) > 0 && budget > 0; {
		next := pending[:1]
		if budget > homeBudget { // there is none to keep to
			next = pending
		}
		pending = pending[len(next):]
		for i, f := range inside.EachFolder(next, func(dir string) folder { return p.searchFolder(dir, budget) }) {
			found, pending, budget = append(found, f.credentials...), append(pending, f.folders...), budget-f.cost
			if errors.Is(f.err, fs.ErrPermission) { // a chmod would open what could not be searched
				found = append(found, next[i])
			}
			if f.repository {
				nested = append(nested, next[i])
			}
		}
	}
	return found, nested, nil
}

// A folder is what the search found in one. Paths are from the project's top.
type folder struct {
	credentials, folders []string
	repository           bool
	cost                 int
	err                  error
}

func (p Project) searchFolder(name string, limit int) (f folder) {
	dir := filepath.Join(p.Dir, name)
	entries, err := readSome(dir, limit)
	f.cost, f.err = folderCost+len(entries), err
	for _, entry := range entries {
		switch base := entry.Name(); {
		case isCredential(dir, entry) || entry.IsDir() && shell.IsCredentialFolder(base):
			f.credentials = append(f.credentials, filepath.Join(name, base))
		case base == ".git" || base == "HEAD" && !entry.IsDir():
			f.repository = true
		case entry.IsDir() && !slices.Contains(unsearched(), base):
			f.folders = append(f.folders, filepath.Join(name, base))
		}
	}
	slices.Sort(f.folders)
	return f
}

// credentialsAbove looks in the home folder, and in the folders from there down to the project.
func (p Project) credentialsAbove() (found []string) {
	dirs := []string{p.Home}
	for dir := filepath.Dir(p.Dir); len(dir) > len(p.Home) && within(dir, p.Home); dir = filepath.Dir(dir) {
		dirs = append(dirs, dir)
	}
	for _, dir := range dirs {
		entries, _ := readSome(dir, quickBudget) // a home folder need not exist
		for _, entry := range entries {
			if isCredential(dir, entry) {
				found = append(found, filepath.Join(dir, entry.Name()))
			}
		}
	}
	return found
}

// isCredential passes over folders and links to them, such as a Python environment called .env.
func isCredential(dir string, entry fs.DirEntry) bool {
	if entry.IsDir() || !shell.IsCredentialName(entry.Name()) {
		return false
	}
	info, err := os.Stat(filepath.Join(dir, entry.Name()))
	return err != nil || !info.IsDir()
}

func readSome(dir string, limit int) ([]fs.DirEntry, error) {
	file, err := os.Open(dir + string(filepath.Separator))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	entries, err := file.ReadDir(limit)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return entries, err
}
