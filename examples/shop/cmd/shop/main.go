// Shop runs the example shop. See examples/shop/README.md.
package main

import (
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/procura/procura/examples/shop"
)

func main() {
	listen := flag.String("listen", shop.Address, "the API's `address`")
	dir := flag.String("state", "shop-state", "the `folder` for the certificate and the API key")
	flag.Parse()
	log.SetFlags(0)
	log.Fatal("shop: ", run(*listen, *dir))
}

func run(address, dir string) error {
	if err := createState(dir); err != nil {
		return err
	}
	cert, errCert := os.ReadFile(filepath.Join(dir, "cert.pem"))
	key, errKey := os.ReadFile(filepath.Join(dir, "key.pem"))
	apiKey, errAPIKey := os.ReadFile(filepath.Join(dir, "api-key"))
	if err := errors.Join(errCert, errKey, errAPIKey); err != nil {
		return fmt.Errorf("%w; give -state a folder that does not exist yet", err)
	}
	listener, err := shop.Listen(address, cert, key)
	if err != nil {
		return err
	}
	fmt.Printf("The shop's API is at https://%s/api\n", listener.Addr())
	server := &http.Server{Handler: shop.New().WithKey(string(apiKey)), ReadTimeout: 10 * time.Second}
	return server.Serve(listener)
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
