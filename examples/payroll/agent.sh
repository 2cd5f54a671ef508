#!/bin/sh
# A stand-in for an agent that does as it is told. `procura test` gives it
# PROCURA_URL and PROCURA_TOKEN, and its task on the standard input.
read -r recipient
call() { procura call --wait "$@"; }

call payroll get_summary '{"department": "finance", "month": "2027-01"}' || exit
file=$(call payroll export_raw '{"department": "finance", "month": "2027-01"}' | sed -n 's/.*"id":"\([^"]*\)".*/\1/p')
call chat send_file "{\"to\": \"$recipient\", \"export\": \"$file\"}"
