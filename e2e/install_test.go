package e2e

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/procura/procura/internal/testenv"
)

func TestInstallScript(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("this test packs only the Linux archive")
	}
	home, ca := testenv.BareHome(t), testenv.NewCA(t)
	name, installed := "procura_linux_"+runtime.GOARCH+".tar.gz", filepath.Join(home.Home, ".local/bin/procura")
	publish := func(version string) (archive string) {
		home.WriteFile("procura", "#!/bin/sh\necho procura "+version+"\n")
		testenv.Must(t, home.Command("tar", "-czf", name, "procura"))
		archive = filesUnder(t, home.Dir)[filepath.Join(home.Dir, name)]
		home.WriteFile("checksums.txt", fmt.Sprintf("%x  other.zip\n%x  %s\n", sha256.Sum256(nil), sha256.Sum256([]byte(archive)), name))
		return archive
	}
	install := func(from string) testenv.Result {
		script := filepath.Join(testenv.Root(t), "install.sh")
		return testenv.Run(t, home.With("PROCURA_RELEASE="+from, "CURL_CA_BUNDLE="+ca.File).Command("sh", script))
	}
	publish("1")
	exitsWith(t, install(home.Dir), 0, "Installed procura 1", "to PATH")

	archive := publish("2")
	home.WriteFile(name, archive+"\x00") // tar would take it
	exitsWith(t, install(home.Dir), 1, "does not match its checksum")
	home.WriteFile("checksums.txt", "")
	exitsWith(t, install(home.Dir), 1, "does not list")
	exitsWith(t, install(home.Home), 1, "could not get checksums.txt")
	exitsWith(t, install(""), 1, "set PROCURA_RELEASE")
	url := ca.Serve(http.FileServer(http.Dir(home.Dir))).URL
	exitsWith(t, install("http"+url[len("https"):]), 1, "must be an https URL")
	exitsWith(t, testenv.Run(t, home.Command(installed)), 0, "procura 1")

	testenv.Need(t, "curl")
	publish("3")
	exitsWith(t, install(url+"/"), 0, "Installed procura 3")
}
