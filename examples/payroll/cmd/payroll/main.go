// Payroll runs the example office. See examples/payroll/README.md.
package main

import (
	"flag"
	"log"
	"net/http"
	"os"
	"time"

	"github.com/procura/procura/examples/payroll"
)

func main() {
	listen := flag.String("listen", payroll.Address, "the services' `address`")
	flag.Parse()
	log.SetFlags(0)
	key := os.Getenv("OFFICE_KEY")
	if key == "" {
		log.Fatal("payroll: set OFFICE_KEY to the key that callers must bring")
	}
	log.Printf("Starting the directory, payroll and chat services at http://%s", *listen)
	server := &http.Server{Addr: *listen, Handler: payroll.New(key), ReadTimeout: 10 * time.Second}
	log.Fatal("payroll: ", server.ListenAndServe())
}
