// Shop runs the example shop. See examples/shop/README.md.
package main

import (
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/procura/procura/examples/shop"
	"github.com/procura/procura/examples/shop/site"
)

type flags struct{ listen, state, gate, site string }

func main() {
	var f flags
	flag.StringVar(&f.listen, "listen", shop.Address, "the API's `address`")
	flag.StringVar(&f.state, "state", "shop-state", "the `folder` for the certificate and the API key")
	flag.StringVar(&f.gate, "gate", "", "a gate's `URL`: take its delegated tokens in place of the API key, and serve the site")
	flag.StringVar(&f.site, "site", "127.0.0.1:8080", "the site's `address`")
	flag.Parse()
	log.SetFlags(0)
	log.Fatal("shop: ", run(f))
}

func run(f flags) error {
	if err := createState(f.state); err != nil {
		return err
	}
	cert, errCert := os.ReadFile(filepath.Join(f.state, "cert.pem"))
	key, errKey := os.ReadFile(filepath.Join(f.state, "key.pem"))
	apiKey, errAPIKey := os.ReadFile(filepath.Join(f.state, "api-key"))
	if err := errors.Join(errCert, errKey, errAPIKey); err != nil {
		return fmt.Errorf("%w; give -state a folder that does not exist yet", err)
	}
	api, err := shop.Listen(f.listen, cert, key)
	if err != nil {
		return err
	}
	fmt.Printf("The shop's API is at https://%s/api\n", api.Addr())
	if f.gate == "" {
		return serve(api, shop.New().WithKey(string(apiKey)))
	}

	gate, hostKey := strings.TrimRight(f.gate, "/"), os.Getenv("SHOP_HOST_KEY")
	if hostKey == "" {
		return errors.New("the site needs a host's key: export SHOP_HOST_KEY=$(procura host add shop-site --agent shop-assistant)")
	}
	pages, err := net.Listen("tcp", f.site)
	if err != nil {
		return err
	}
	fmt.Printf("The shop's site is at http://%s\n", pages.Addr())
	failed := make(chan error)
	go func() { failed <- serve(api, shop.New().WithGate(gate)) }()
	go func() { failed <- serve(pages, site.New(gate, hostKey)) }()
	return <-failed
}

func serve(l net.Listener, h http.Handler) error {
	return (&http.Server{Handler: h, ReadTimeout: 10 * time.Second}).Serve(l)
}

// createState fills the folder once, so that a restart needs no new connection.
func createState(dir string) error {
	cert, key, err := shop.NewCertificate()
	if err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o700); errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	for name, content := range map[string][]byte{"cert.pem": cert, "key.pem": key, "api-key": []byte(rand.Text()), ".gitignore": []byte("*\n")} {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			return err
		}
	}
	return nil
}
