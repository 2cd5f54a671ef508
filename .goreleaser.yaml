# `goreleaser release --clean` on a tag writes a release into dist/. docs/install.md says what is in it.
version: 2
project_name: procura

before:
  hooks:
    - go run -trimpath ./packaging/manual packaging/generated

env:
  - CGO_ENABLED=0

builds:
  - main: ./cmd/procura
    targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64, windows_amd64]
    flags: [-trimpath]
    mod_timestamp: "{{ .CommitTimestamp }}"
    ldflags:
      - -s -w
      - -X github.com/procura/procura/internal/cli.Version={{ .Version }}
      # With no feed, the console never checks for updates.
      - -X github.com/procura/procura/internal/cli.ReleaseFeed={{ envOrDefault "PROCURA_RELEASE_FEED" "" }}

universal_binaries:
  - replace: true

archives:
  # No version in the name, so install.sh needs only the release's address.
  - name_template: "procura_{{ .Os }}_{{ .Arch }}"
    formats: [tar.gz]
    format_overrides:
      - {goos: darwin, formats: [zip]}
      - {goos: windows, formats: [zip]}
    files:
      - LICENSE
      - docs/install.md
      - {src: packaging/apparmor/procura, dst: apparmor/procura}

nfpms:
  - formats: [deb]
    file_name_template: "{{ .ConventionalFileName }}"
    description: Gives AI agents narrow, short-lived authority, and never your keys
    maintainer: The Procura authors
    license: MIT
    section: utils
    recommends: [ca-certificates]
    scripts:
      postinstall: packaging/deb/postinst
      postremove: packaging/deb/postrm
    contents:
      - {src: packaging/generated/man/*.1, dst: /usr/share/man/man1/, file_info: {mode: 0644}}
      - {src: packaging/generated/procura.bash, dst: /usr/share/bash-completion/completions/procura, file_info: {mode: 0644}}
      - {src: packaging/generated/procura.zsh, dst: /usr/share/zsh/vendor-completions/_procura, file_info: {mode: 0644}}
      - {src: packaging/generated/procura.fish, dst: /usr/share/fish/vendor_completions.d/procura.fish, file_info: {mode: 0644}}
      - {src: packaging/apparmor/procura, dst: /usr/share/procura/apparmor/procura, file_info: {mode: 0644}}
      - {src: LICENSE, dst: /usr/share/doc/procura/copyright, file_info: {mode: 0644}}

checksum:
  name_template: checksums.txt
  extra_files:
    - glob: install.sh

changelog:
  disable: true

release:
  disable: true
