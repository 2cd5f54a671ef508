package shell

import (
	_ "embed"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

//go:embed tables/names.txt
var namesTable string

// A nameList is a list of tables/names.txt.
type nameList []string

// has reports whether a pattern matches the name, and no exception does.
func (l nameList) has(name string) bool {
	found := false
	for _, pattern := range l {
		pattern, except := strings.CutPrefix(pattern, "!")
		if except == found && matchStars(pattern, name) {
			found = !except
		}
	}
	return found
}

type nameLists struct {
	credentialNames, typicalCredentials, publicNames       nameList
	homeCredentials, systemCredentials, keychains          nameList
	homeHooks, projectHooks, homeLater, projectLater       nameList
	dependencies, disks, systemFolders, programFolders     nameList
	secretVariables, harmlessVariables, steerVariables     nameList
	pathVariables, versioned, gitHelpers, deletingInCode   nameList
	opaqueVariables, keyedSettings, bombWords, gitHarmless nameList
}

var names = sync.OnceValue(func() *nameLists {
	list := func(title string) nameList {
		_, body, _ := strings.Cut(namesTable, "\n"+title+":")
		body, _, _ = strings.Cut(body, "\n\n")
		return strings.Fields(body)
	}
	return &nameLists{
		list("credential-names"), list("typical-credentials"), list("public-names"),
		list("home-credentials"), list("system-credentials"), list("keychains"),
		list("home-hooks"), list("project-hooks"), list("home-runs-later"), list("project-runs-later"),
		list("dependencies"), list("disks"), list("system-folders"), list("program-folders"),
		list("secret-variables"), list("harmless-variables"), list("steering-variables"),
		list("path-variables"), list("versioned"), list("git-helpers"), list("deleting-in-code"),
		list("opaque-variables"), list("keyed-settings"), list("bomb-words"), list("git-harmless"),
	}
})

// under joins each relative path of the lists to dir. It returns nothing for no dir.
func under(dir string, lists ...nameList) []string {
	if dir == "" {
		return nil
	}
	return mapped(slices.Concat(lists...), func(rel string) string { return path.Join(dir, rel) })
}

// inHome is under for a home folder. It adds the paths to which a variable such as
// CODEX_HOME has moved them. getenv may be nil.
func inHome(home string, getenv func(string) string, lists ...nameList) []string {
	paths := under(home, lists...)
	if getenv == nil {
		return paths
	}
	for _, entry := range names().pathVariables {
		name, usual, _ := strings.Cut(entry, "=")
		if moved := filepath.ToSlash(getenv(name)); path.IsAbs(moved) {
			for _, rel := range slices.Concat(lists...) {
				if within("~/"+rel, usual) {
					paths = union(paths, []string{path.Join(moved, ("~/" + rel)[len(usual):])})
				}
			}
		}
	}
	return paths
}

// CredentialPaths lists the files and folders of a user and of the system that
// hold credentials, keychains included. They need not exist.
func CredentialPaths(home string, getenv func(string) string) []string {
	n := names()
	return mapped(append(inHome(home, getenv, n.homeCredentials, n.keychains), n.systemCredentials...), filepath.FromSlash)
}

// IsCredentialFolder reports whether a folder of this name holds credentials wherever it lies, as .ssh does.
func IsCredentialFolder(base string) bool { return slices.Contains(names().homeCredentials, base) }

// IsCredentialName reports whether a file of this name holds credentials
// wherever it lies, as .env does and .env.example does not.
func IsCredentialName(base string) bool { return names().credentialNames.has(strings.ToLower(base)) }

// RunsLater lists the files and folders whose contents the user's own tools will
// run later, outside any sandbox. They need not exist. Either folder may be
// empty, to get only the other's.
func RunsLater(project, home string, getenv func(string) string) []string {
	n := names()
	all := append(under(project, n.projectLater, n.projectHooks), inHome(home, getenv, n.homeLater, n.homeHooks)...)
	return mapped(all, filepath.FromSlash)
}

// SecretVariable reports whether an environment variable's name suggests a secret.
func SecretVariable(name string) bool { return names().secretVariables.has(strings.ToUpper(name)) }
